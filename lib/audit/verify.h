/* Checks a log's chain, its signatures and its indexes, from its files alone, a part at a time. */
#pragma once

#include "lib/audit/log/index.h"
#include "lib/audit/seal.h"
#include "lib/base/clock.h"
#include "lib/base/json.h"

struct verifier {
    /* The caller's. With no key, the first that the log names is taken. */
    int directory;
    struct key_ring keys;
    const struct seal *kept; /* checkpoints from elsewhere, shortest first */
    size_t kept_count;

    struct segment_list segments;
    size_t segments_read;
    struct segment_reader reader;
    uint64_t line_number;
    struct hasher *hasher;
    unsigned work; /* of this step */

    /* The index that queries would use for this segment, and what its lines give; or none. */
    struct segment_index index;
    struct segment_index_builder *index_builder;
    struct segment_name bad_index_segment; /* the first such segment */

    uint64_t first_seq, seq; /* of the lines that have verified */
    struct digest first_prev, head;
    struct seal checkpoint, prune; /* the latest; and the one that accounts for the start */
    struct log_id log;
    bool has_log_id, ends_in_stop, is_torn;
    /* Since the latest checkpoint: when the next was due, and the span of the lines after that. */
    struct timestamp due, first_late, last_late;
    bool has_restarted;
    size_t kept_checked, kept_pruned;

    const char *kind; /* of the fault; NULL while there is none */
    char fault[256];
    uint64_t suspect_first, suspect_last;
};

/* The caller has zeroed it, and set its own members. Release it, whatever the result. */
MUST_CHECK int verifier_start(struct verifier *verifier, struct error *error);
void verifier_release(struct verifier *verifier);

/* Returns 1 while there is more to check. Fails only if the files cannot be read. */
MUST_CHECK int verifier_step(struct verifier *verifier, struct error *error);

/* The result, as docs/openapi.yaml describes it. */
json_t *verifier_describe(const struct verifier *verifier);
