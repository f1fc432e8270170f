/* Checks a log's hash chain, from its files alone. */
#pragma once

#include "lib/audit/segment.h"

struct verification {
    uint64_t records; /* that verified */
    size_t segments;
    struct digest head; /* of the last of them */
    bool torn;          /* the log ends in part of a line, as it may while auditd writes */

    bool broken;
    struct segment_name file; /* where */
    uint64_t line;
    char fault[160];
};

/* Fails only if the files cannot be read. A broken chain is a result. */
MUST_CHECK int log_verify(int directory, struct verification *result, struct error *error);
