/*
 * Converts lockfiles into a pin list, a short text that holds none of the lockfile's URLs. Each of
 * its lines is one of these, and the first is an ecosystem:
 *
 *     ECOSYSTEM                     the lockfile restricts this ecosystem, whose pins follow
 *     NAME VERSION [KIND:HEX]...    a pin; the version may end in "/go.mod"
 *     #tool NAME [RANGE]            a build tool that one of the project's files names
 *     #file PATH                    another file that was read, or would have been
 *     #remark TEXT                  something that affects an install, but gives no pin
 */
#pragma once

#include "lib/base/error.h"
#include "lib/formats/json.h"
#include "lib/package/package.h"

#define LOCKFILE_SIZE_MAX (32 * MIB)
#define LOCKFILE_DESCRIPTION_SUFFIX "/go.mod"

/* Where a lockfile, and the files that it includes, come from. */
struct lockfile_source {
    const json_t *texts; /* {PATH: TEXT}, which is tried first; may be NULL */
    bool reads_disk;     /* a file may be in any encoding that a policy file may be in */
};

/* Appends the pin list to `pins`. The end of `path` selects the format. An error names the line. */
MUST_CHECK int lockfile_read_from(const char *path, const struct lockfile_source *source,
                                  struct buffer *pins, struct error *error);
/* The same from the disk, and from a text that can include no other file. */
MUST_CHECK int lockfile_read(const char *path, struct buffer *pins, struct error *error);
MUST_CHECK int lockfile_parse(const char *path, struct slice text, struct buffer *pins,
                              struct error *error);

enum pin_kind {
    PIN_PACKAGE,
    PIN_ECOSYSTEM,
    PIN_TOOL,
    PIN_FILE,
    PIN_REMARK,
};

/* One line of a pin list. Start with a zeroed one, and pass the same one for every line. */
struct lockfile_pin {
    enum pin_kind kind;
    enum ecosystem ecosystem;
    bool has_ecosystem;
    struct slice name;    /* or the file's path, or the remark */
    struct slice version; /* a tool's is a range */
    struct slice checksums;
    enum package_part part;
};

/* Takes the next line off a pin list. Returns 1 for a line, 0 at the end, or -EINVAL. */
int pin_list_next(struct slice *rest, struct lockfile_pin *pin);

/* Returns a new array of the list's files or remarks. */
json_t *pin_list_texts(struct slice pins, enum pin_kind kind);
/* Counts the distinct versions of packages that the list pins. */
size_t pin_list_count(struct slice pins);
