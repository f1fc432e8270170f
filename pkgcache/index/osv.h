/* Compiles a zip of OSV records into the table that lib/package/advisory.h searches. */
#pragma once

#include "lib/formats/json.h"
#include "lib/package/advisory.h"
#include "pkgcache/index/catalog.h"

/* Returns the transform, or NULL if memory is short. Takes ownership of the descriptor. */
struct transform *osv_prepare(unsigned feed, int archive);

/* Adds a record's advisories for the packages of this feed. */
void osv_add_record(struct transform *transform, unsigned feed, const json_t *record);

/* Rates a CVSS 3 vector by its base score. A CVSS 4 vector is approximated as version 3. */
enum severity cvss_rate(struct slice vector);
