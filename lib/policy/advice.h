/* What would allow something that was denied, in the same words wherever a denial is shown. */
#pragma once

#include "lib/audit/reason.h"
#include "lib/net/authority.h"

struct advice {
    char text[NAME_LENGTH_MAX + 256]; /* empty if no rule would help */
    /* For `postern allow`, if one such rule is all that it takes. */
    char rule[NAME_LENGTH_MAX + 256];
};

/* The port is 0 for a DNS query. `registry` is the one at that host, or NULL. */
struct advice advice_for_denial(enum reason reason, const struct authority *target,
                                const char *registry);

/* For REASON_REQUEST_NOT_ALLOWED. A path that a shell or a rule would misread is not repeated. */
struct advice advice_for_request(const struct authority *target, struct slice method,
                                 struct slice path);
