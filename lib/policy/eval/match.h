/* Finding the one rule of one policy that speaks most exactly of a host, a port and a request. */
#pragma once

#include "lib/policy/policy.h"
#include "lib/policy/request.h"

struct group {
    const struct rule *rules;
    size_t count;
    bool whole_name; /* its key is the subject itself, not a suffix of it */
};

/* A name has at most 127 labels, and an address 129 prefixes. */
struct candidates {
    const struct policy *policy;
    size_t count;
    struct group groups[130];
};

void match_name(struct candidates *candidates, const struct policy *policy,
                const struct name *name);
/* Without the star. */
void match_address(struct candidates *candidates, const struct policy *policy,
                   const struct address *address);
void match_star(struct candidates *candidates, const struct policy *policy);

struct match {
    const struct rule *rule; /* NULL if none applies */
    bool whole_name;         /* as of its group */
    /* With no request: whether rules for some requests alone bear on this connection. */
    bool by_request, by_path;
};

/* With no `request`, a connection is allowed if any request on it could be. */
struct match match_winner(const struct candidates *candidates, unsigned port, bool udp,
                          const struct request_view *request);

/* A bit for each of the policy's secrets that may be sent there. */
uint32_t match_secrets(const struct candidates *candidates, unsigned port);
