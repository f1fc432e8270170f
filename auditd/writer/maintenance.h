/* Indexes, compresses and removes closed segments. These calls block, so run them on a thread. */
#pragma once

#include "lib/audit/log/segment.h"

struct maintenance_limits {
    uint64_t retention_ms, size_max, compress_after_ms; /* 0 disables each */
};

/* The oldest segment, when it is due to be removed. */
struct prune_candidate {
    uint64_t first_seq; /* 0 if no segment is due */
    uint64_t last_seq, closed_us;
    struct digest head;
    bool by_age;
};

struct maintenance_report {
    uint64_t size; /* of the closed segments and their indexes */
    struct prune_candidate to_prune;
    bool has_more;      /* work remains for another round */
    struct error error; /* the round's first failure; empty text if there was none */
};

/*
 * Does one bounded round of indexing and compression. A failure on one segment does not stop the
 * round. Nothing is pruned: the report only names a candidate.
 */
void maintenance_run(int directory, const struct maintenance_limits *limits,
                     struct maintenance_report *report);

MUST_CHECK int maintenance_remove_segment(int directory, uint64_t first_seq);
