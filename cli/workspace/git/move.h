/*
 * A "move" updates the HEAD, index and refs of one repository (the target) to match another (the
 * source). A pull moves the host's repository, and a push moves a mirror of the guest's. Branches
 * are only ever fast-forwarded.
 */
#pragma once

#include "cli/workspace/git/state.h"

#define MOVE_HELD_FILE "a commit changes a file that is withheld"

/* The inputs of move_plan(). All object ids are the target's. */
struct move_sides {
    const struct git_context *target;  /* has the index to update */
    const struct git_context *objects; /* can read the objects of both sides */
    const char *prefix;                /* nothing outside this path may change */
    struct git_checkout base;          /* the last state that both sides agreed on */
    struct git_checkout source;
    const struct git_state *current;       /* the target's state now */
    const char *source_name, *target_name; /* for messages, such as "the sandbox" */
};

struct git_move {
    char blocked_reason[768]; /* why HEAD, and so the index and the files, cannot move; or "" */
    bool is_rewind;           /* blocked because the source has dropped commits */
    /* the target has already merged the source's commits, and need not move */
    bool has_commits_already;
    bool leaves_staged; /* `index_after` omits some of what the source has staged */
    json_t *committed;  /* the set of paths that differ between the two commits */
    json_t *staged;     /* path -> blob id or "", for each path in `index_after` */

    /* The rest is the change itself, which the journal stores. */
    json_t *refs; /* ref name -> [old, new]; either may be "" */
    char head_before[REF_NAME_MAX], head_after[REF_NAME_MAX]; /* a ref, or a commit if detached */
    struct buffer index_before, index_after; /* input for `git update-index -z --index-info` */
};

#define MOVE_NONE                                                                                  \
    ((struct git_move){.committed = json_object(),                                                 \
                       .staged = json_object(),                                                    \
                       .refs = json_object(),                                                      \
                       .index_before = BUFFER_UP_TO(PATH_LIST_MAX),                                \
                       .index_after = BUFFER_UP_TO(PATH_LIST_MAX)})

/* Whether the source's index entry may be staged in the target. */
typedef bool move_stage_filter(void *context, const struct git_difference *difference);

/* Plans the changes to HEAD, its branch and the index. `may_stage` may be NULL. */
MUST_CHECK int move_plan(struct git_move *move, const struct move_sides *sides,
                         move_stage_filter *may_stage, void *context, struct error *error);

/* Cancels the planned changes to HEAD, its branch and the index. Only the first reason is kept. */
void move_block(struct git_move *move, const char *format, ...) PRINTF_LIKE(2, 3);

static inline bool move_is_blocked(const struct git_move *move)
{
    return move->blocked_reason[0] != '\0';
}

void move_add_ref(struct git_move *move, const char *name, const struct git_oid *old,
                  const struct git_oid *new);

/* False if the name clashes with an existing ref, as "a/b" does with "a". */
bool move_can_create_ref(const struct git_state *current, const char *name);

/* Returns a new object for move_apply() and move_revert(), or NULL if the move changes nothing. */
json_t *move_to_json(const struct git_move *move);
/* Updates the index, then the refs, then HEAD. `reason` goes into the reflog. */
MUST_CHECK int move_apply(const struct git_context *git, const json_t *move, const char *reason,
                          struct error *error);
/*
 * Reverts as much of a move as was applied, and is idempotent. Returns 1 if a ref or HEAD has
 * changed again since, and was therefore left alone.
 */
MUST_CHECK int move_revert(const struct git_context *git, const json_t *move, const char *reason,
                           struct error *error);

/*
 * Updates `refs`, a map as in struct git_move, in one transaction. Fails unless every ref still has
 * its old value.
 */
MUST_CHECK int refs_update(const struct git_context *git, json_t *refs, const char *reason,
                           struct error *error);

void move_release(struct git_move *move);
