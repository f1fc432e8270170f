/*
 * Converts lockfiles into a pin list, a short text that holds none of the lockfile's URLs. The
 * first line is the ecosystem's name. Every other line is a pin, NAME VERSION [KIND:HEX]..., in
 * which the version may end in "/go.mod". Dependencies that do not come from a registry are left
 * out.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/package/package.h"

#define LOCKFILE_SIZE_MAX (32 * MIB)
#define LOCKFILE_DESCRIPTION_SUFFIX "/go.mod"

/* Appends the pin list to `pins`. The end of `path` selects the format. An error names the line. */
MUST_CHECK int lockfile_parse(const char *path, struct slice text, struct buffer *pins,
                              struct error *error);
/* As lockfile_parse(), for a file. The file may be in any encoding that a policy file may be in. */
MUST_CHECK int lockfile_read(const char *path, struct buffer *pins, struct error *error);

struct lockfile_pin {
    struct slice name, version, checksums;
    enum package_part part;
};

/* Takes the first line off a pin list, and returns its ecosystem or -ENOENT. */
int pin_list_take_ecosystem(struct slice *rest);
/* Takes the next pin off a pin list. Returns 1 for a pin, 0 at the end, or -EINVAL. */
int pin_list_next(struct slice *rest, enum ecosystem ecosystem, struct lockfile_pin *pin);
