/*
 * Rewrites commits, for the two cases in which a guest's history differs from the host's.
 *
 * A guest whose workspace is a subdirectory gets only that subdirectory's history. Its commits are
 * rewritten below the prefix, on top of the host's commits. And if a guest's commit contains a
 * filtered file, the file is cleaned.
 *
 * In both cases the commit gets a new id on the host, and keeps its author, date and message. `map`
 * maps each guest id to the host id. All rewriting happens in the store.
 */
#pragma once

#include "cli/workspace/git/repository.h"

/*
 * Rewrites the guest's commits in `revisions`, which holds lines for `git rev-list --stdin`, and
 * adds them to `map`. Filter attributes that the guest has added are read from `guest`.
 */
MUST_CHECK int rewrite_for_host(const struct git_repository *repository,
                                const struct git_context *guest, struct slice revisions,
                                json_t *map, struct error *error);

/*
 * Gives the guest's form of the host's commit `tip`. `after` is a guest commit or "". If `tip`
 * descends from the host's form of `after`, the result descends from `after`.
 */
MUST_CHECK int rewrite_for_guest(const struct git_repository *repository,
                                 const struct git_oid *after, const struct git_oid *tip,
                                 json_t *map, struct git_oid *rewritten, struct error *error);

/* Gives the subtree of a host tree or commit that the guest sees. */
MUST_CHECK int rewrite_tree_for_guest(const struct git_repository *repository,
                                      const struct git_oid *tree, struct git_oid *rewritten,
                                      struct error *error);

/* Returns the host's id for a guest's commit, which is the same id if it was not rewritten. */
static inline struct git_oid rewrite_find(const json_t *map, const struct git_oid *commit)
{
    const struct git_oid mapped = refs_find(map, commit->text);
    return mapped.text[0] ? mapped : *commit;
}
