/* The job that runs `log verify` for a client of the API. */
#pragma once

#include "auditd/reader/job.h"

/* Takes ownership of the client's socket. */
void verification_job_start(struct reader_jobs *jobs, int client);
