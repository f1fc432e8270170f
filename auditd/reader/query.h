/* A query of the log: the records that it finds, or what they add up to. */
#pragma once

#include "auditd/reader/job.h"

/* Takes the client's socket. */
void search_start(struct scans *scans, const struct query_message *query, int client);
