/* The state of a repository: its HEAD, its index and its refs. */
#pragma once

#include "cli/workspace/git/git.h"

#define REF_NAME_MAX 1024
#define REFS_HEADS "refs/heads/"
#define REFS_TAGS "refs/tags/"
#define REFS_REMOTES "refs/remotes/"
#define REFS_POSTERN "refs/postern/"

struct git_checkout {
    char branch[REF_NAME_MAX]; /* the ref that HEAD names; "" if HEAD is detached */
    struct git_oid commit;     /* "" before the first commit */
    struct git_oid index;      /* as a tree; "" if unknown */
    char operation[16];        /* the operation in progress, such as "rebase"; or "" */
};

json_t *checkout_to_json(const struct git_checkout *checkout);
struct git_checkout checkout_from_json(const json_t *value);

static inline bool checkout_same_head(const struct git_checkout *a, const struct git_checkout *b)
{
    return strcmp(a->branch, b->branch) == 0 && oid_equal(&a->commit, &b->commit);
}

struct git_state {
    struct git_checkout checkout;
    json_t *refs;        /* ref name -> object id */
    json_t *checked_out; /* the set of branches that are checked out in any work tree */
};

/*
 * Reads everything except `checkout.index` and `checkout.operation`. Zero `state` before first use.
 */
MUST_CHECK int git_state_read(const struct git_context *git, struct git_state *state,
                              struct error *error);
void git_state_release(struct git_state *state);

static inline struct git_oid refs_find(const json_t *refs, const char *name)
{
    return oid_parse(json_slice(json_object_get(refs, name)));
}

/* Returns the operation that a git directory entry such as "MERGE_HEAD" indicates, or NULL. */
const char *git_operation_of(struct slice name);
/* Returns the operation in progress in a git directory, or "". */
const char *git_find_operation(const char *git_directory);

/*
 * Writes an index file as a tree. If the index has unmerged paths, removes them from the file
 * first, and returns 1.
 */
MUST_CHECK int git_write_index_tree(const struct git_context *git, const char *index,
                                    struct git_oid *tree, struct error *error);

/* Strips "refs/heads/" or "refs/" from a ref's name. */
const char *ref_short_name(const char *name);
