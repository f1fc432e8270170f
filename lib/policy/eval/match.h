/* Finding the one rule of one policy that speaks most exactly of a host, a port and a request. */
#pragma once

#include "lib/policy/policy.h"
#include "lib/policy/request.h"

struct match_group {
    const struct policy_rule *rules;
    size_t count;
    bool is_exact_key; /* its key is the subject itself, not a suffix of it */
};

/* A name has at most 127 labels, and an address 129 prefixes. */
struct match_candidates {
    const struct policy *policy;
    size_t count;
    struct match_group groups[130];
};

void match_name(struct match_candidates *candidates, const struct policy *policy,
                const struct name *name);
/* Without the star. */
void match_address(struct match_candidates *candidates, const struct policy *policy,
                   const struct address *address);
void match_star(struct match_candidates *candidates, const struct policy *policy);

struct rule_match {
    const struct policy_rule *rule; /* NULL if none applies */
    bool is_exact_key;              /* as of its group */
    /* With no request: whether rules for some requests alone bear on this connection. */
    bool by_request, by_path;
};

/* With no `request`, a connection is allowed if any request on it could be. */
struct rule_match match_best_rule(const struct match_candidates *candidates, unsigned port,
                                  bool udp, const struct request_view *request);

/* A bit for each of the policy's secrets that may be sent there. */
uint32_t match_secrets(const struct match_candidates *candidates, unsigned port);
