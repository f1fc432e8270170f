/* What has entered one sandbox, added up from its records. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/json.h"

/* A zeroed one is empty. */
struct sandbox_inventory {
    json_t *packages, *downloads; /* each by what makes it one */
    json_t *http_flows;           /* the flows whose requests were seen */
    uint64_t omitted;
    char name[64];
};

void inventory_add(struct sandbox_inventory *inventory, struct slice line);
void inventory_write(const struct sandbox_inventory *inventory, const char *sandbox, bool as_sbom,
                     struct buffer *out);
void inventory_free(struct sandbox_inventory *inventory);
