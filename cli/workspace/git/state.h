/* Where a repository stands: its HEAD, its index and its refs. */
#pragma once

#include "cli/workspace/git/git.h"

#define REF_NAME_MAX 1024
#define REFS_HEADS "refs/heads/"
#define REFS_TAGS "refs/tags/"
#define REFS_REMOTES "refs/remotes/"
#define REFS_POSTERN "refs/postern/"

struct git_checkout {
    char branch[REF_NAME_MAX]; /* the ref that HEAD names; "" if it is detached */
    struct git_oid commit;     /* "" before the first */
    struct git_oid index;      /* as a tree; "" if it is not known */
    char operation[16];        /* that is half done, such as "rebase"; or "" */
};

json_t *checkout_to_json(const struct git_checkout *checkout);
struct git_checkout checkout_from_json(const json_t *value);

static inline bool checkout_same_head(const struct git_checkout *a, const struct git_checkout *b)
{
    return strcmp(a->branch, b->branch) == 0 && oid_equal(&a->commit, &b->commit);
}

struct git_state {
    struct git_checkout checkout;
    json_t *refs;        /* from each name to its object's */
    json_t *checked_out; /* the set of the branches that some work tree has */
};

/* All but the index and the operation. */
MUST_CHECK int git_state_read(const struct git_context *git, struct git_state *state,
                              struct error *error);
void git_state_release(struct git_state *state);

static inline struct git_oid refs_find(const json_t *refs, const char *name)
{
    return oid_parse(json_slice(json_object_get(refs, name)));
}

/* The operation that a file or a directory of that name in a git directory stands for, or NULL. */
const char *git_operation_of(struct slice name);
/* The one that is half done in a git directory, or "". */
const char *git_find_operation(const char *git_directory);

/*
 * The tree of an index file, which it may rewrite. Paths that are in conflict are left out of it,
 * and it returns 1 if there were any.
 */
MUST_CHECK int git_write_index_tree(const struct git_context *git, const char *index,
                                    struct git_oid *tree, struct error *error);

/* "main" for "refs/heads/main", and so on. */
const char *ref_short_name(const char *name);
