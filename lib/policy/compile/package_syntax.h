/* Parses a policy's `packages` section. */
#pragma once

#include "lib/formats/json.h"
#include "lib/formats/schema.h"
#include "lib/policy/compile/builder.h"
#include "lib/storage/keyed.h"

/* The section as compiled so far. */
struct package_section {
    struct keyed_writer writer;
    struct buffer rules;
    size_t glob_count, license_count;
    char min_age_place[192]; /* of a min_age that is a map; some file must then give the age */
    size_t pins_size;        /* total for all lockfiles, counting each time that one is listed */
    unsigned scalars_set;    /* a bit for each scalar key that has been set */
};

void package_section_init(struct package_section *section);
void package_section_free(struct package_section *section);

/* These read the whole section, or a list of registries, into a struct policy_compiler. */
schema_reader packages_read_section, packages_read_registries;

/* Fills in the defaults, and moves the section's rules into the builder. */
MUST_CHECK int package_section_finish(struct package_section *section,
                                      struct policy_builder *builder, struct error *error);

/* Returns a new array of the paths under packages.lockfiles in a policy's text, as written. */
json_t *packages_list_lockfiles(struct slice text);
