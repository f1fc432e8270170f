/* Finding the one rule of one policy that speaks most exactly of a host and port. */
#pragma once

#include "lib/policy/policy.h"

struct group {
    const struct rule *rules;
    size_t count;
    bool whole_name; /* its key is the subject itself, not a suffix of it */
};

/* A name has at most 127 labels, and an address 129 prefixes. */
struct candidates {
    size_t count;
    struct group groups[130];
};

void match_name(struct candidates *candidates, const struct policy *policy,
                const struct name *name);
/* Without the star. */
void match_address(struct candidates *candidates, const struct policy *policy,
                   const struct address *address);
void match_star(struct candidates *candidates, const struct policy *policy);

/* NULL if none has the port. Also gives the group that it came from, unless `from` is NULL. */
const struct rule *match_winner(const struct candidates *candidates, unsigned port, bool udp,
                                const struct group **from);
