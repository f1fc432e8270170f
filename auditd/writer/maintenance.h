/* Indexing, packing and removing closed segments. It blocks, so a thread does it. */
#pragma once

#include "lib/audit/log/segment.h"

struct maintenance_limits {
    uint64_t retention_ms, size_max, pack_after_ms; /* each 0 for none */
};

/* The oldest segment, once it is due to go. */
struct prune_candidate {
    uint64_t first_seq; /* 0 if it is not */
    uint64_t last_seq, closed_us;
    struct digest head;
    bool by_age;
};

struct maintenance_report {
    uint64_t size; /* of the closed segments and their indexes */
    struct prune_candidate to_prune;
    bool has_more;      /* work than it has done this time */
    struct error error; /* empty if there was none */
};

void maintenance_run(int directory, const struct maintenance_limits *limits,
                     struct maintenance_report *report);

MUST_CHECK int maintenance_remove_segment(int directory, uint64_t first_seq);
