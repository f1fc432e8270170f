/* A query of the log: the records that it finds, or what they add up to. */
#pragma once

#include "auditd/reader/job.h"

/* Takes the client's socket. */
void query_job_start(struct reader_jobs *jobs, const struct query_message *query, int client);
