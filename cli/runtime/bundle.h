/*
 * A container's OCI bundle: the directory with its config.json, which the engine makes at each
 * start. Postern keeps its files for the container in a subdirectory, so they go with the bundle.
 */
#pragma once

#include <limits.h>

#include "lib/base/error.h"
#include "lib/formats/json.h"

#define BUNDLE_OWN_DIRECTORY "postern"

struct oci_bundle {
    char path[PATH_MAX];
    int directory;
    json_t *config;   /* what config.json holds */
    json_t *original; /* the engine's config, or NULL if Postern has not changed it */
};

#define BUNDLE_NONE ((struct oci_bundle){.directory = -1})

/* The caller closes the bundle, even on failure. */
MUST_CHECK int bundle_open(const char *path, struct oci_bundle *bundle, struct error *error);
void bundle_close(struct oci_bundle *bundle);

/* Sets `original`, and makes `config` a copy of it to change. */
MUST_CHECK int bundle_begin_changes(struct oci_bundle *bundle, struct error *error);
MUST_CHECK int bundle_save_changes(const struct oci_bundle *bundle, struct error *error);
/* Puts the engine's config back, and removes Postern's files. */
void bundle_undo_changes(const struct oci_bundle *bundle);

/* Each takes a `name` below Postern's directory. Anyone in the container may read such a file. */
MUST_CHECK int bundle_write(const struct oci_bundle *bundle, const char *name,
                            struct slice contents, struct error *error);
MUST_CHECK int bundle_read(const struct oci_bundle *bundle, const char *name,
                           struct buffer *contents);

enum mount_order {
    UNDER_VOLUMES, /* a volume may hide it, and a read-only one does not stop the container */
    OVER_VOLUMES,
};

/* Mounts such a file or directory read-only in the container. */
MUST_CHECK int bundle_mount(const struct oci_bundle *bundle, const char *name,
                            const char *destination, enum mount_order order, struct error *error);

/* Returns the engine's mount that the container sees at `path`, or NULL for its root. */
const json_t *bundle_find_mount(const struct oci_bundle *bundle, const char *path);

/*
 * Each opens a regular file by the container's path for it, and no symlink leads out. The first
 * ignores the container's mounts. The second only reads, and also looks in its bind mounts.
 */
MUST_CHECK int bundle_open_in_root(const struct oci_bundle *bundle, const char *path, int flags);
MUST_CHECK int bundle_open_in_container(const struct oci_bundle *bundle, const char *path);

/* For config.json, and the file that describes the process of an `exec`. */
MUST_CHECK int bundle_read_json(int directory, const char *path, json_t **value,
                                struct error *error);
MUST_CHECK int bundle_write_json(int directory, const char *path, const json_t *value,
                                 struct error *error);
