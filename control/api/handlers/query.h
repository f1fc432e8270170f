/* A request's parameters, as a query of the log. A tenant's is confined to its own records. */
#pragma once

#include "control/api/server/call.h"

/* Each fails with -ENOENT for a sandbox that there has never been, and otherwise with -EINVAL. */
MUST_CHECK int query_read(struct api_call *call, struct query_message *query, struct error *error);
MUST_CHECK int query_read_inventory(struct api_call *call, struct query_message *query,
                                    struct error *error);
