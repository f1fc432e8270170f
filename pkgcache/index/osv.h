/* From a zip of OSV records to the table of lib/package/advisory.h. */
#pragma once

#include "lib/base/json.h"
#include "lib/package/advisory.h"
#include "pkgcache/index/catalog.h"

/* Takes the descriptor. NULL if there is no memory. */
struct derivation *osv_prepare(enum feed feed, int archive);

/* What one record says of that feed's packages. */
void osv_add_record(struct derivation *derivation, enum feed feed, const json_t *record);

/* By the base score of a CVSS 3 vector. One of version 4 is read as its nearest in version 3. */
enum severity cvss_rate(struct slice vector);
