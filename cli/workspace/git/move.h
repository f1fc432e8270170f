/*
 * Moving one side's HEAD, index and refs to where the other side has taken its own. A pull moves
 * the host's repository, and a push a mirror of the guest's. A branch only ever moves forward.
 */
#pragma once

#include "cli/workspace/git/state.h"

#define MOVE_HELD_FILE "a commit changes a file that is withheld"

/* All with the target's ids for commits and trees. */
struct move_sides {
    const struct git_context *target;  /* where the index is */
    const struct git_context *objects; /* sees both sides' */
    const char *prefix;                /* nothing outside it may change */
    struct git_checkout base;          /* where both sides last agreed */
    struct git_checkout source;
    const struct git_state *current;       /* of the target */
    const char *source_name, *target_name; /* such as "the sandbox" */
};

struct git_move {
    struct error
        obstacle;   /* why HEAD cannot follow, and so nor may the index and the files; or "" */
    bool is_rewind; /* the obstacle is that the source has left commits behind */
    bool has_commits_already; /* the target has merged the source's, and so stays where it is */
    bool leaves_staged;       /* some of what the source has staged is not in `index_after` */
    json_t *committed;        /* the set of the paths that differ between the two commits */
    json_t *staged;           /* from each path in `index_after` to its blob, or to "" */

    /* The change itself, as the journal keeps it. */
    json_t *refs; /* from each name to [old, new], of which either may be "" */
    char head_before[REF_NAME_MAX], head_after[REF_NAME_MAX]; /* a ref, or a commit if detached */
    struct buffer index_before, index_after; /* for `git update-index -z --index-info` */
};

#define MOVE_NONE                                                                                  \
    ((struct git_move){.committed = json_object(),                                                 \
                       .staged = json_object(),                                                    \
                       .refs = json_object(),                                                      \
                       .index_before = BUFFER_UP_TO(PATH_LIST_MAX),                                \
                       .index_after = BUFFER_UP_TO(PATH_LIST_MAX)})

/* Whether the source's entry for that path may be staged in the target. */
typedef bool move_stage_filter(void *context, const struct git_difference *difference);

/* Plans HEAD, its branch and the index. `may_stage` may be NULL. */
MUST_CHECK int move_plan(struct git_move *move, const struct move_sides *sides,
                         move_stage_filter *may_stage, void *context, struct error *error);

/* Gives it an obstacle, unless it has one, and takes back HEAD, its branch and the index. */
void move_block(struct git_move *move, const char *format, ...) PRINTF_LIKE(2, 3);

static inline bool move_is_blocked(const struct git_move *move)
{
    return move->obstacle.text[0] != '\0';
}

void move_add_ref(struct git_move *move, const char *name, const struct git_oid *old,
                  const struct git_oid *new);

/* Whether a ref of that name could be made, with no other standing where it needs a directory. */
bool move_can_create_ref(const struct git_state *current, const char *name);

/* NULL if it changes nothing. */
json_t *move_to_json(const struct git_move *move);
MUST_CHECK int move_apply(const struct git_context *git, const json_t *move, const char *reason,
                          struct error *error);
/*
 * Takes back as much of it as was done, and can be run again. What has moved on since is left as it
 * is, and then it returns 1.
 */
MUST_CHECK int move_revert(const struct git_context *git, const json_t *move, const char *reason,
                           struct error *error);

/* Sets each of `refs`, which is as in struct move, if all still have their old values. */
MUST_CHECK int refs_update(const struct git_context *git, json_t *refs, const char *reason,
                           struct error *error);

void move_release(struct git_move *move);
