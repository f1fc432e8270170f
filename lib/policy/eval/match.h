/* Finds the most specific rule in one policy for a host, a port and a request. */
#pragma once

#include "lib/policy/policy.h"
#include "lib/policy/request.h"

struct match_group {
    const struct policy_rule *rules;
    size_t count;
    bool is_exact_key;   /* the group's key is the target itself, not a suffix or a range */
    uint8_t labels_size; /* of the name's labels before the key, without the last dot */
};

/*
 * The groups that could match, most specific first. A name has at most 127 labels, and an address
 * 129 prefixes.
 */
struct match_candidates {
    const struct policy *policy;
    const char *name; /* borrowed; NULL for an address */
    size_t count;
    struct match_group groups[130];
};

void match_name(struct match_candidates *candidates, const struct policy *policy,
                const struct hostname *name);
/* Unlike match_name(), this does not add the rules for "*". */
void match_address(struct match_candidates *candidates, const struct policy *policy,
                   const struct address *address);
void match_star(struct match_candidates *candidates, const struct policy *policy);

struct rule_match {
    const struct policy_rule *rule; /* NULL if none applies */
    bool is_exact_key;              /* of the rule's group */
    /*
     * Whether rules with methods or paths, and with paths in particular, apply to this connection.
     */
    bool by_request, by_path;
};

/* If `request` is NULL, the connection is allowed when any request on it could be. */
struct rule_match match_best_rule(const struct match_candidates *candidates, unsigned port,
                                  bool udp, const struct request_view *request);

/* Returns a bit for each of the policy's secrets that may be sent to the target on this port. */
uint32_t match_secrets(const struct match_candidates *candidates, unsigned port);

/* Whether any rule with `inspect: false` covers the target on this port. */
bool match_passthrough(const struct match_candidates *candidates, unsigned port);

/* Whether any allow rule that covers the port has `private: true`. */
bool match_private(const struct match_candidates *candidates, unsigned port);
