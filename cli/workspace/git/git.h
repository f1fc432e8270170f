/*
 * Runs git for a folder: as the folder's owner, with hooks disabled and with no network access.
 *
 * git runs in its own session and inherits the folder's lock. If this process is killed, git still
 * finishes its step and leaves no lock file behind, and the next command waits for it.
 */
#pragma once

#include "cli/workspace/base/folder.h"

/* The repository and directory that git runs in. */
struct git_context {
    const struct host_folder *folder;
    char directory[PATH_MAX];
    char git_directory[PATH_MAX]; /* GIT_DIR; if empty, git searches for it */
    char objects[PATH_MAX];       /* GIT_OBJECT_DIRECTORY; if set, new objects go there */
    bool has_work_tree;           /* sets GIT_WORK_TREE to `directory` */
    bool ignores_user_config;
};

struct git_context git_in_directory(const struct host_folder *folder, const char *directory);
/*
 * Returns a context at the top of the work tree that contains `path`, which is relative to the
 * folder. The top may be above the folder.
 */
struct git_context git_at_top(const struct host_folder *folder, const char *path);

/* Creates or updates a private bare repository at `path` in the state directory. */
MUST_CHECK int git_make_bare(const struct host_folder *folder, const char *path, const char *config,
                             struct git_context *git, struct error *error);

struct git_call {
    const char *words[20];
    struct slice input;
    /* if not 0, a descriptor that is read from its start instead of `input` */
    int input_file;
    const char *index;    /* an index file to use instead of the repository's */
    int tolerated_status; /* an exit status besides 0 that is not a failure */
    int output;           /* if not 0, a descriptor that gets stdout instead of a buffer */
};

#define GIT(...) ((struct git_call){.words = {__VA_ARGS__}})
#define GIT_WITH_INPUT(bytes, ...) ((struct git_call){.words = {__VA_ARGS__}, .input = (bytes)})

/*
 * Runs git and appends its stdout to `output`, which may be NULL. Returns 0 or the tolerated
 * status.
 */
MUST_CHECK int git_run(const struct git_context *git, struct git_call call, struct buffer *output,
                       struct error *error);

/* An object id in hexadecimal, or "" for none. */
struct git_oid {
    char text[65];
};

static inline bool oid_equal(const struct git_oid *a, const struct git_oid *b)
{
    return strcmp(a->text, b->text) == 0;
}

/* Returns "" if the text is not an object id, or is git's all-zero id. */
struct git_oid oid_parse(struct slice text);

/* Runs a call that prints one object id. Gives "" if git exits with the tolerated status. */
MUST_CHECK int git_get_oid(const struct git_context *git, struct git_call call, struct git_oid *oid,
                           struct error *error);
/* Resolves a revision such as "COMMIT:PATH". Gives "" if there is no such object. */
MUST_CHECK int git_resolve(const struct git_context *git, const char *revision, struct git_oid *oid,
                           struct error *error);
/* Gives a commit's tree, or the empty tree if `commit` is "". */
MUST_CHECK int git_find_tree(const struct git_context *git, const struct git_oid *commit,
                             struct git_oid *tree, struct error *error);

/* A commit is its own ancestor, and "" is an ancestor of all. False if a commit is missing. */
bool git_is_ancestor(const struct git_context *git, const struct git_oid *ancestor,
                     const struct git_oid *commit);

/* One path in the output of a diff with `--raw -z --no-renames`. Mode 0 means no file. */
struct git_difference {
    unsigned old_mode, new_mode;
    struct git_oid old, new;
    bool is_unmerged;
    struct slice path;
};

enum {
    GIT_MODE_SYMLINK = 0120000,
    GIT_MODE_SUBMODULE = 0160000,
};

bool git_next_difference(struct slice *rest, struct git_difference *difference);

/* Diffs two trees or commits. Read `differences` with git_next_difference(). */
MUST_CHECK int git_compare(const struct git_context *git, const struct git_oid *old,
                           const struct git_oid *new, struct buffer *differences,
                           struct error *error);
