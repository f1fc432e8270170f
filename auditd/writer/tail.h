/* Where a log ends, as auditd finds it when it starts. */
#pragma once

#include "lib/audit/log/segment.h"
#include "lib/audit/seal.h"

struct log_tail {
    struct log_id id;
    uint64_t seq;
    struct digest head;
    int file; /* open to append, or -1 if the next line starts a segment */
    uint64_t file_size, file_began_us, file_first_seq;
    uint64_t torn_size; /* of what followed the last whole line, and has been removed */
};

/* A directory with no segment is a new log, and gets a new id. */
MUST_CHECK int log_tail_find(int directory, struct log_tail *tail, struct error *error);
