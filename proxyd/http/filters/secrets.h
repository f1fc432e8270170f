/* Putting secrets in a request's head, and taking them out of all that comes back. */
#pragma once

#include "lib/http/head.h"
#include "lib/http/scrubber.h"
#include "proxyd/core/proxy.h"

struct swap {
    struct scrubber scrubber;
    struct buffer text; /* of the changed fields, which stay valid until the next call */
    uint16_t used;      /* a bit for each secret that went into the request */
};

void swap_init(struct swap *swap);
void swap_free(struct swap *swap);

/* Of those in `secrets`, the variable of one whose placeholder is in the request and that has no
 * value; or NULL. */
const char *swap_find_missing(const struct sandbox *sandbox, uint16_t secrets,
                              const struct http_head *request);

/* Fails with -EMSGSIZE if the head grows too large, or with -ENOMEM. */
MUST_CHECK int swap_request(struct swap *swap, const struct sandbox *sandbox, uint16_t secrets,
                            struct http_head *request);
/* For a head or trailers. `phrase` may be NULL. */
MUST_CHECK int swap_back(struct swap *swap, struct http_fields *fields, struct slice *phrase);
