/*
 * Lockfiles, brought to one short form that holds none of their URLs. Its first line is the
 * ecosystem's name. Each other is a pin: NAME VERSION [KIND:HEX]..., where a version may end in
 * "/go.mod". What does not come from a registry is left out.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/package/package.h"

#define LOCKFILE_SIZE_MAX (32 * MIB)
#define LOCKFILE_DESCRIPTION_SUFFIX "/go.mod"

/* The format is told by the path's last part. An error names the line. */
MUST_CHECK int lockfile_parse(const char *path, struct slice text, struct buffer *pins,
                              struct error *error);
/* The same for a file, whose encoding may be any that a policy's may. */
MUST_CHECK int lockfile_read(const char *path, struct buffer *pins, struct error *error);

struct pin {
    struct slice name, version, checksums;
    enum package_part part;
};

/* Takes the first line. Fails with -ENOENT. */
int pins_take_ecosystem(struct slice *rest);
/* Returns 1 with a pin, 0 at the end, or fails with -EINVAL. */
int pins_next(struct slice *rest, enum ecosystem ecosystem, struct pin *pin);
