/*
 * Adds the registries that the config does not name, from what package managers use. The program
 * postern-discover finds that out, and prints a line for each finding:
 *
 *     ECOSYSTEM setting URL FILE    a settings file names this registry
 *     ECOSYSTEM default URL FILE    an installed client asks here unless it is told otherwise
 */
#pragma once

#include "lib/package/registry.h"

enum {
    DISCOVERY_SECONDS_MAX = 10
};

#define FINDINGS_SIZE_MAX MIB

/*
 * Runs postern-discover on the directory `root`, and appends its findings unless it fails. `home`
 * is a home directory there, or empty.
 */
MUST_CHECK int clients_discover(const char *root, const char *home, struct buffer *findings,
                                struct error *error);

enum finding_source {
    FOUND_ON_HOST,
    FOUND_IN_DEFAULT_IMAGE,
    FOUND_IN_OTHER_IMAGE, /* only supplies a registry for an ecosystem that has none */
};

/*
 * A finding becomes its ecosystem's default registry if there is none yet. Otherwise a client's
 * default becomes an alias of that registry. `image` names the image, if the findings are of one.
 */
void clients_add_findings(struct slice findings, enum finding_source source, const char *image,
                          struct registries *registries);

/* Gives each ecosystem that still has no registry its public one. */
void clients_add_public_registries(struct registries *registries);
/* Makes the public hosts aliases of the default registries, and adds those registries' companions.
 */
void clients_add_public_names(struct registries *registries);
