/* The end of the log, where the next line goes. auditd recovers it from the files at startup. */
#pragma once

#include "lib/audit/log/segment.h"
#include "lib/audit/log/statement.h"

struct log_tail {
    struct log_id id;
    uint64_t seq;
    struct digest head;
    int file; /* open for appending, or -1 if the next line starts a segment */
    uint64_t file_size, file_began_us, file_first_seq;
    uint64_t segments_closed; /* by this process */
    uint64_t torn_size; /* bytes after the last complete line, which were removed at startup */
};

/* Finds the end of the log, and removes a torn last line. An empty directory gets a new log id. */
MUST_CHECK int log_tail_find(int directory, struct log_tail *tail, struct error *error);

/* Closes the open segment's file, if there is one, so that the next line starts a new segment. */
void log_tail_close_file(struct log_tail *tail);
