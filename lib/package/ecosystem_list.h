/*
 * The list of ecosystems, from which the enum and every table of descriptors are generated.
 *
 * An entry (NAME, name) gives the constant ECOSYSTEM_NAME, and requires three definitions:
 *
 *     name_ecosystem   struct ecosystem_descriptor   lib/package/ecosystems/name/
 *     name_client      struct package_client         lib/package/ecosystems/name/
 *     name_handler     struct ecosystem_handler      pkgcache/ecosystems/name/
 *
 * The cache stores an ecosystem as its position in this list, so add new ones at the end. FIRST is
 * separate from NEXT only so that a user of the list can put separators between the entries.
 */
#pragma once

#define ECOSYSTEM_LIST(FIRST, NEXT)                                                                \
    FIRST(APT, apt)                                                                                \
    NEXT(PYPI, pypi)                                                                               \
    NEXT(NPM, npm)                                                                                 \
    NEXT(CARGO, cargo)                                                                             \
    NEXT(GO, go)                                                                                   \
    NEXT(CONDA, conda)                                                                             \
    NEXT(MAVEN, maven)                                                                             \
    NEXT(OCI, oci)                                                                                 \
    NEXT(HUGGINGFACE, huggingface)                                                                 \
    NEXT(RUBYGEMS, rubygems)                                                                       \
    NEXT(NUGET, nuget)
