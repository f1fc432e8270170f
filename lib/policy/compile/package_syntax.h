/* Reading a policy's `packages` section, and writing it out again. */
#pragma once

#include "lib/base/json.h"
#include "lib/base/keyed.h"
#include "lib/config/schema.h"
#include "lib/policy/compile/builder.h"

/* What has been read so far. */
struct package_section {
    struct keyed_writer writer;
    struct buffer rules;
    size_t glob_count;
    size_t pins_size;     /* of every lockfile, each time that it is listed */
    unsigned scalars_set; /* a bit for each single value that an earlier file has set */
};

void package_section_init(struct package_section *section);
void package_section_free(struct package_section *section);

/* Into a struct compiler: the whole section, and a list of registries. */
node_reader packages_read_section, packages_read_registries;

MUST_CHECK int package_section_finish(struct package_section *section,
                                      struct policy_builder *builder, struct error *error);

/* The paths that a policy's text lists under packages.lockfiles, as they are written. */
json_t *packages_list_lockfiles(struct slice text);

/* All but `registries`, in the form of a policy file. At most `most` rules are listed. */
json_t *packages_describe(const struct policy *policy, size_t count_max);
