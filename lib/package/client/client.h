/*
 * The files that an ecosystem's package managers write: lockfiles and settings. This half of the
 * descriptor is a separate object, so that only the programs that read such files link the YAML
 * and TOML parsers.
 */
#pragma once

#include "lib/formats/yaml.h"
#include "lib/package/client/lockfile.h"

/* The state of reading one lockfile. A format's function keeps `line` current, for errors. */
struct lockfile_reader {
    const char *path;
    enum ecosystem ecosystem;
    unsigned line;
    struct buffer *pins;
    struct error *error;
    void *state; /* a format's own, for the files that it includes */

    /* jansson keeps no line numbers, so a JSON format sets its entry's key instead of `line`. */
    const char *key;
    struct slice json;

    const struct lockfile_source *source;
    unsigned file_count, depth, remark_count;
    size_t included_size;
    uint32_t ecosystems; /* a bit for each that the lockfile restricts */
};

typedef int lockfile_function(struct lockfile_reader *reader, struct slice text);

struct lockfile_format {
    const char *names; /* a glob for the file's path */
    /* Gives each dependency a pin or a remark, unless it is the project's own code. */
    lockfile_function *read;
    const char *usual_name; /* suggested when a file's name is not recognised; may be NULL */
};

/* Where an installed client's own code gives the URL that it uses by default. */
struct client_default {
    /* Globs separated by spaces, below a prefix such as /usr. They may have {braces}. */
    const char *files;
    const char *marker; /* the URL is the first that starts at, or soon after, this text */
};

/* Every member may be NULL. */
struct package_client {
    const struct lockfile_format *lockfiles; /* ends with a zeroed element */
    /* The file beside a lockfile that names the project's build tools, and its reader. */
    const char *project_file;
    lockfile_function *read_tools;
    /*
     * The host's settings files, separated by spaces; "~" is the user's home. The first file that
     * gives a URL decides the ecosystem's default registry.
     */
    const char *settings_files;
    /* Appends the registry's URL from the text of one such file, if the file gives one. */
    void (*find_registry_url)(struct slice text, struct buffer *url);
    /* Guests' clients ask under these names, so each is an alias. Ends with a zeroed element. */
    const struct client_default *defaults;
};

const struct package_client *package_client_for(enum ecosystem ecosystem);

bool pin_is_valid(enum ecosystem ecosystem, struct slice name, struct slice version);
bool tool_is_valid(enum ecosystem ecosystem, struct slice name, struct slice range);

/* Helpers for the ecosystems' readers */

/* For a lockfile with packages of several ecosystems: sets that of the pins that follow. */
void lockfile_set_ecosystem(struct lockfile_reader *reader, enum ecosystem ecosystem);

/* Starts a pin. */
MUST_CHECK int lockfile_add_pin(struct lockfile_reader *reader, struct slice name,
                                struct slice version);
/* Adds hashes, separated by spaces and each like "sha256:HEX", to the latest pin. */
MUST_CHECK int lockfile_add_checksums(struct lockfile_reader *reader, struct slice words);
/* The same for one bare hash, which may be empty. */
MUST_CHECK int lockfile_add_checksum(struct lockfile_reader *reader, enum checksum_kind kind,
                                     struct slice value);
/* These get the text of a hash, and refuse a list or a map. `value` may be NULL. */
MUST_CHECK int lockfile_json_hash(struct lockfile_reader *reader, const json_t *value,
                                  struct slice *text);
MUST_CHECK int lockfile_yaml_hash(struct lockfile_reader *reader, const struct yaml_node *value,
                                  struct slice *text);

/*
 * For a dependency on a URL or a repository. Starts a pin and returns 1 if the gateway would take
 * the URL for a package. Otherwise adds a remark, and returns 0.
 */
MUST_CHECK int lockfile_add_url(struct lockfile_reader *reader, struct slice name,
                                struct slice url);
/* Adds "FILE:LINE: SUBJECT REMARK", which `policy check` shows. */
void lockfile_add_remark(struct lockfile_reader *reader, struct slice subject, const char *remark);
/* Admits a build tool's versions in `range`, which may be empty. */
MUST_CHECK int lockfile_add_tool(struct lockfile_reader *reader, struct slice name,
                                 struct slice range);

/* Runs `read` on another file, whose name is relative to the current one. */
MUST_CHECK int lockfile_include(struct lockfile_reader *reader, struct slice name, bool is_optional,
                                lockfile_function *read);

/* The caller owns `*root`. */
MUST_CHECK int lockfile_parse_json(struct lockfile_reader *reader, struct slice text,
                                   json_t **root);
/* Returns the current line, for a message. */
unsigned lockfile_line(const struct lockfile_reader *reader);

/* Describes a failure at the reader's current line, and evaluates to -EINVAL. */
#define FAIL_LOCKFILE(reader, ...)                                                                 \
    (error_format((reader)->error, __VA_ARGS__),                                                   \
     FAIL_CONTEXT((reader)->error, -EINVAL, "%s:%u", (reader)->path, lockfile_line(reader)))

/* Returns the value of the last KEY=VALUE line with either key, in any section of the file. */
struct slice package_client_find_setting(struct slice text, const char *key,
                                         const char *other_spelling);

/* Appends the scheme and host of the default URL in a client's code, if the code has it. */
void package_client_find_default(const struct client_default *place, struct slice code,
                                 struct buffer *url);
