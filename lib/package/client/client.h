/* What the readers of each format share. */
#pragma once

#include "lib/base/json.h"
#include "lib/package/lockfile.h"

struct reading {
    const char *path;
    enum ecosystem ecosystem;
    unsigned line;
    struct buffer *pins;
    struct error *error;
};

typedef int lockfile_reader(struct reading *reading, struct slice text);

lockfile_reader read_requirements, read_go_sum, read_toml_lock, read_package_lock, read_pnpm_lock,
    read_yarn_lock;

/* Starts a pin. The checksums that follow, with spaces between them, belong to it. */
MUST_CHECK int reading_pin(struct reading *reading, struct slice name, struct slice version);
MUST_CHECK int reading_add_checksums(struct reading *reading, struct slice words);

#define FAIL_READING(reading, ...)                                                                 \
    (error_format((reading)->error, __VA_ARGS__),                                                  \
     FAIL_CONTEXT((reading)->error, -EINVAL, "%s:%u", (reading)->path, (reading)->line))
