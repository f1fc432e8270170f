/*
 * A folder that is lent to a sandbox. All that git does not ignore goes in, and what the guest has
 * changed comes back, unless the folder's own file has changed too.
 */
#pragma once

#include "cli/transfer.h"

#define WORKSPACE_PLACE "/workspace"
#define WORKSPACE_PATHS_MAX (256 * MIB) /* of a list of paths */

enum {
    WORKSPACE_FILES_MAX = 2000000
};

struct workspace {
    int directory;
    char path[PATH_MAX];
    char scratch_repository[64]; /* for a folder that is in none, so that git can still be asked */
    bool has_repository;         /* at its top */
    struct shipment shipment;
    /* Sets of paths, which need not be UTF-8. Each value changes when its file does. */
    json_t *sent, *delivered;
    json_t *guarded; /* hooks and config that the folder's git reads from the folder itself */
};

#define WORKSPACE_NONE ((struct workspace){.directory = -1, .shipment.archive = -1})

/* Chooses what to send. */
MUST_CHECK int workspace_open(struct workspace *workspace, const char *path, struct error *error);
/* Into its shipment. */
MUST_CHECK int workspace_pack(struct workspace *workspace, struct error *error);
/* For `delivered`, and to compare with that later. */
MUST_CHECK int workspace_list_guest(const struct remote *remote, json_t **listing,
                                    struct error *error);
/* Records each change, and prints a summary on stderr. */
MUST_CHECK int workspace_bring_back(struct workspace *workspace, const struct remote *remote,
                                    struct error *error);
void workspace_release(struct workspace *workspace);

/* The file's present value for `sent`, or NULL if there is none. */
json_t *workspace_stamp(const struct workspace *workspace, struct slice path);

static inline json_t *set_find(const json_t *set, struct slice path)
{
    return json_object_getn(set, path.size ? path.data : "", path.size);
}

/* Takes the value. */
static inline void set_put(json_t *set, struct slice path, json_t *value)
{
    json_object_setn_new_nocheck(set, path.size ? path.data : "", path.size, value);
}

/* Adds each of its paths, with a NUL after it. */
static inline void set_write_paths(json_t *set, struct buffer *paths)
{
    const char *path;
    json_t *value;

    json_object_foreach(set, path, value)
        buffer_add(paths, (struct slice){path, strlen(path) + 1});
}
