/* Indexing, packing and removing closed segments. It blocks, so a thread does it. */
#pragma once

#include "lib/audit/log/segment.h"

struct shelf_terms {
    uint64_t retention_ms, size_max, pack_after_ms; /* each 0 for none */
};

/* The oldest segment, once it is due to go. */
struct surplus {
    uint64_t first_seq; /* 0 if it is not */
    uint64_t last_seq, closed_us;
    struct digest head;
    bool by_age;
};

struct shelf_report {
    uint64_t size; /* of the closed segments and their indexes */
    struct surplus surplus;
    bool has_more;        /* work than it has done this time */
    struct error trouble; /* empty if there was none */
};

void shelf_tidy(int directory, const struct shelf_terms *terms, struct shelf_report *report);

MUST_CHECK int shelf_remove(int directory, uint64_t first_seq);
