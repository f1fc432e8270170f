/*
 * The files that an ecosystem's package managers write: lockfiles and settings. This half of the
 * descriptor is a separate object, so that only the programs that read such files link the YAML
 * and TOML parsers.
 */
#pragma once

#include "lib/formats/json.h"
#include "lib/package/client/lockfile.h"

/* The state of reading one lockfile. A format's function keeps `line` current, for errors. */
struct lockfile_reader {
    const char *path;
    enum ecosystem ecosystem;
    unsigned line;
    struct buffer *pins;
    struct error *error;
};

struct lockfile_format {
    const char *suffix; /* of the file's path */
    /* Calls lockfile_add_pin() for each package that comes from a registry. */
    int (*read)(struct lockfile_reader *reader, struct slice text);
    const char *usual_name; /* suggested when a file's name is not recognised; may be NULL */
};

/* Every member may be NULL. */
struct package_client {
    const struct lockfile_format *lockfiles; /* ends with a zeroed element */
    /*
     * The host's settings files, separated by spaces; "~" is the user's home. The first file that
     * gives a URL decides the ecosystem's default registry.
     */
    const char *settings_files;
    /* Appends the registry's URL from the text of one such file, if the file gives one. */
    void (*find_registry_url)(struct slice text, struct buffer *url);
};

const struct package_client *package_client_for(enum ecosystem ecosystem);

/* Helpers for the ecosystems' readers */

/* Starts a pin. */
MUST_CHECK int lockfile_add_pin(struct lockfile_reader *reader, struct slice name,
                                struct slice version);
/* Adds hashes, separated by spaces and each like "sha256:HEX", to the latest pin. */
MUST_CHECK int lockfile_add_checksums(struct lockfile_reader *reader, struct slice words);

/* Reads a TOML lockfile, and pins each [[package]] whose `source` (maybe NULL) is a registry. */
MUST_CHECK int lockfile_read_toml(struct lockfile_reader *reader, struct slice text,
                                  bool (*is_registry)(const json_t *source));

/* Describes a failure at the reader's current line, and evaluates to -EINVAL. */
#define FAIL_LOCKFILE(reader, ...)                                                                 \
    (error_format((reader)->error, __VA_ARGS__),                                                   \
     FAIL_CONTEXT((reader)->error, -EINVAL, "%s:%u", (reader)->path, (reader)->line))

/* Returns the value of the last KEY=VALUE line with either key, in any section of the file. */
struct slice package_client_find_setting(struct slice text, const char *key,
                                         const char *other_spelling);
