#include "lib/files/git_path.h"

#include <fnmatch.h>
#include <limits.h>

#include "lib/base/text.h"

/* The first matching pattern wins. A '*' also matches slashes. */
static const struct {
    const char *pattern;
    enum git_path_kind part;
} parts[] = {
    {"hooks/*.sample", GIT_SCRATCH},
    {"hooks/*", GIT_HOOK},
    {"*.lock", GIT_SCRATCH},
    {"objects/[0-9a-f][0-9a-f]/[0-9a-f]*", GIT_OBJECT},
    {"objects/pack/*.pack", GIT_OBJECT},
    {"objects/pack/*.idx", GIT_OBJECT},
    {"objects/info/*alternates", GIT_OTHER},
    {"objects/*", GIT_SCRATCH},
    {"lfs/objects/*", GIT_LFS_OBJECT},
    {"lfs/*", GIT_SCRATCH},
    {"HEAD", GIT_REF},
    {"refs/*", GIT_REF},
    {"packed-refs", GIT_REF},
    {"reftable/*", GIT_REF},
    {"shallow", GIT_REF},
    {"logs/refs/stash", GIT_REF},
    {"logs/*", GIT_SCRATCH},
    {"worktrees/*/logs/*", GIT_SCRATCH},
    {"worktrees/*/HEAD", GIT_REF},
    {"index", GIT_INDEX},
    {"sharedindex.*", GIT_INDEX},
    {"config", GIT_CONFIG},
    {"MERGE_HEAD", GIT_OPERATION},
    {"CHERRY_PICK_HEAD", GIT_OPERATION},
    {"REVERT_HEAD", GIT_OPERATION},
    {"BISECT_START", GIT_OPERATION},
    {"rebase-merge/*", GIT_OPERATION},
    {"rebase-apply/*", GIT_OPERATION},
    {"sequencer/*", GIT_OPERATION},
    {"FETCH_HEAD", GIT_SCRATCH},
    {"ORIG_HEAD", GIT_SCRATCH},
    {"REBASE_HEAD", GIT_SCRATCH},
    {"AUTO_MERGE", GIT_SCRATCH},
    {"COMMIT_EDITMSG", GIT_SCRATCH},
    {"MERGE_MSG", GIT_SCRATCH},
    {"MERGE_MODE", GIT_SCRATCH},
    {"SQUASH_MSG", GIT_SCRATCH},
    {"description", GIT_SCRATCH},
    {"info/exclude", GIT_SCRATCH},
    {"info/refs", GIT_SCRATCH},
    {"info/sparse-checkout", GIT_SCRATCH},
};

bool git_path_split(struct slice path, struct slice *work_tree, struct slice *inner)
{
    for (struct slice rest = path, part; slice_next(&rest, '/', &part);) {
        if (part.size != strlen(".git") || !slice_is_nocase(part, ".git"))
            continue;
        *work_tree = slice_head(path, (size_t)(part.data - path.data));
        slice_strip_suffix(work_tree, "/");
        *inner = rest;
        return true;
    }
    return false;
}

enum git_path_kind git_path_classify_inner(struct slice inner)
{
    char text[PATH_MAX];

    if (!TEXT_COPY(text, inner))
        return GIT_OTHER;
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        if (fnmatch(parts[i].pattern, text, 0) == 0)
            return parts[i].part;
    return GIT_OTHER;
}

/*
 * A submodule's name may contain slashes, so its git directory could start at any component. Each
 * possibility is tried, and one that would make git run something takes priority.
 */
static enum git_path_kind classify_in_submodule(struct slice rest)
{
    enum git_path_kind found = GIT_OTHER;

    for (struct slice name; slice_next(&rest, '/', &name) && rest.size > 0;) {
        const enum git_path_kind part = git_path_classify_inner(rest);
        if (part == GIT_CONFIG || part == GIT_HOOK || part == GIT_OPERATION)
            return part;
        if (slice_is(rest, "commondir") || slice_is(rest, "config.worktree") ||
            slice_is(rest, "info/attributes") || slice_ends_with(rest, "alternates"))
            return GIT_OTHER;
        if (found == GIT_OTHER)
            found = part;
    }
    return found;
}

enum git_path_kind git_path_classify(struct slice path)
{
    struct slice work_tree, inner, deeper;

    if (!git_path_split(path, &work_tree, &inner))
        return GIT_OUTSIDE;
    if (inner.size == 0)
        return GIT_TOP;
    if (git_path_split(inner, &work_tree, &deeper))
        return GIT_OTHER;
    if (slice_strip_prefix(&inner, "modules/"))
        return classify_in_submodule(inner);
    return git_path_classify_inner(inner);
}
