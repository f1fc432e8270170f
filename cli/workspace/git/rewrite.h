/*
 * Translating commits, for a guest whose history cannot be the host's own.
 *
 * A guest that is lent a subfolder gets the history of that subfolder alone. Its commits are put
 * back below the prefix, on top of the host's. A guest's commit that has a filtered file gets that
 * file cleaned. Either way the commit has another id on the host, and the same author, date and
 * message. `map` has each such pair, from the guest's id to the host's. All is done in the store.
 */
#pragma once

#include "cli/workspace/git/repository.h"

/*
 * Adds to `map` for the commits of `revisions`, which are lines for `git rev-list --stdin`.
 * `guest` is asked for the filters that the guest has added.
 */
MUST_CHECK int rewrite_for_host(const struct git_repository *repository,
                                const struct git_context *guest, struct slice revisions,
                                json_t *map, struct error *error);

/*
 * Gives the guest's form of the host's commit `tip`. If it descends from the host's form of
 * `after`, which may be "", it descends from `after`.
 */
MUST_CHECK int rewrite_for_guest(const struct git_repository *repository,
                                 const struct git_oid *after, const struct git_oid *tip,
                                 json_t *map, struct git_oid *rewritten, struct error *error);

/* The part of one of the host's trees or commits that the guest sees, as a tree. */
MUST_CHECK int rewrite_tree_for_guest(const struct git_repository *repository,
                                      const struct git_oid *tree, struct git_oid *rewritten,
                                      struct error *error);

static inline struct git_oid rewrite_find(const json_t *map, const struct git_oid *commit)
{
    const struct git_oid mapped = refs_find(map, commit->text);
    return mapped.text[0] ? mapped : *commit;
}
