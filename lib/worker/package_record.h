/* The `package` record for a guest's request, which both pkgcache and proxyd write. */
#pragma once

#include "lib/worker/sandbox_table.h"

struct package_record {
    uint64_t flow;
    const char *purl, *registry;
    bool is_metadata, is_head;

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
