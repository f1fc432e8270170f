/*
 * Running git for a folder. It runs as the folder's owner, with no hook, and reaches no network. It
 * has a session of its own and shares the folder's lock. So if this process is killed, git finishes
 * its step, leaves no lock file, and the next command waits for it.
 */
#pragma once

#include "cli/workspace/base/folder.h"

/* Where git runs. */
struct git_context {
    const struct host_folder *folder;
    char directory[PATH_MAX];
    char git_directory[PATH_MAX]; /* if empty, git finds it */
    char objects[PATH_MAX];       /* if set, new objects go there and not into the repository */
    bool has_work_tree;           /* with `git_directory`: it is `directory` */
    bool ignores_user_config;
};

struct git_context git_in_directory(const struct host_folder *folder, const char *directory);
/* At the top of the work tree that has that path of the folder, which may be above the folder. */
struct git_context git_at_top(const struct host_folder *folder, const char *path);

/* Makes a bare repository of Postern's own in the folder's state, or brings one up to date. */
MUST_CHECK int git_make_bare(const struct host_folder *folder, const char *path, const char *config,
                             struct git_context *git, struct error *error);

struct git_call {
    const char *words[20];
    struct slice input;
    int input_file;       /* if set, a descriptor to read from its start in place of `input` */
    const char *index;    /* a file to use in place of the repository's */
    int tolerated_status; /* besides 0 */
    int output;           /* if set, a descriptor to write to in place of a buffer */
};

#define GIT(...) ((struct git_call){.words = {__VA_ARGS__}})
#define GIT_WITH_INPUT(bytes, ...) ((struct git_call){.words = {__VA_ARGS__}, .input = (bytes)})

/* Adds its output to `output`, which may be NULL. Returns its exit status. */
MUST_CHECK int git_run(const struct git_context *git, struct git_call call, struct buffer *output,
                       struct error *error);

/* An object's name in hexadecimal, or "" for none. */
struct git_oid {
    char text[65];
};

static inline bool oid_equal(const struct git_oid *a, const struct git_oid *b)
{
    return strcmp(a->text, b->text) == 0;
}

/* "" unless the text is a name. git's name of zeros is none as well. */
struct git_oid oid_parse(struct slice text);

/* For a call that prints one. It is "" after the tolerated status. */
MUST_CHECK int git_get_oid(const struct git_context *git, struct git_call call, struct git_oid *oid,
                           struct error *error);
/* Of a revision such as "COMMIT:PATH"; "" if there is none. */
MUST_CHECK int git_resolve(const struct git_context *git, const char *revision, struct git_oid *oid,
                           struct error *error);
/* A commit's tree, or with no commit the empty one. */
MUST_CHECK int git_find_tree(const struct git_context *git, const struct git_oid *commit,
                             struct git_oid *tree, struct error *error);

/* A commit is its own ancestor, and "" is every commit's. One that is missing is nobody's. */
bool git_is_ancestor(const struct git_context *git, const struct git_oid *ancestor,
                     const struct git_oid *commit);

/* One path in the output of a diff with `--raw -z --no-renames`. A mode of 0 stands for no file. */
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

/* Between two trees or commits. */
MUST_CHECK int git_compare(const struct git_context *git, const struct git_oid *old,
                           const struct git_oid *new, struct buffer *differences,
                           struct error *error);
