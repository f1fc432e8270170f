/* The `package` record for a guest's request, which both pkgcache and proxyd write. */
#pragma once

#include "lib/package/package.h"
#include "lib/worker/sandbox_table.h"

struct package_record {
    uint64_t flow;
    const char *purl;
    const char *registry, *host; /* the host, if the package does not come through the cache */
    enum package_part part;
    bool is_head;

    enum verdict verdict;
    enum reason reason;
    const char *rule, *detail; /* each may be NULL */

    const struct digest *digest; /* NULL if no file is sent */
    uint64_t size;
    bool missed;
};

/* If this fails, the file must not be sent. */
MUST_CHECK int package_record_write(struct recorder *recorder, const struct sandbox_entry *entry,
                                    const struct package_record *delivery);
