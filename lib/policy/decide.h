/*
 * The one evaluator. DNS, connections, the package cache and `policy explain` all ask here. It is
 * pure: it looks nothing up and opens nothing.
 */
#pragma once

#include "lib/audit/record.h"
#include "lib/net/guard.h"
#include "lib/policy/policy.h"

/* Everything that a decision depends on. */
struct judge {
    const struct policy *policy;
    const struct guard *guard;
    const struct registries *registries;
};

/* A zeroed one denies. `rule` points into the policy, and lives as long as that does. */
struct decision {
    enum verdict verdict;
    enum reason reason; /* of a denial */
    const char *rule;   /* "allow ok.example:443 (ci.yaml:4)", or NULL if no rule applied */
    bool by_star;       /* nothing narrower than "*" applied */
    bool allows_private;
    const struct registry *registry; /* the cache answers here, and the origin is not dialled */
    const char *unlisted;            /* of a denial: the registry that is there, for advice */
};

static inline bool decision_allows(const struct decision *decision)
{
    return decision->verdict == VERDICT_ALLOW;
}

static inline struct decision decision_deny(enum reason reason)
{
    return (struct decision){.reason = reason};
}

/* May the sandbox connect to this name or address? A name's addresses are judged in their turn. */
struct decision decide_connection(const struct judge *judge, const struct authority *target);

/*
 * The same for one HTTP request, whose path is decoded. Where a registry's host also serves other
 * things, the path decides between the cache and the network rules.
 */
struct decision decide_request(const struct judge *judge, const struct authority *target,
                               struct slice path);

/* May a name that `named` allows be dialled at this address? */
struct decision decide_resolved(const struct judge *judge, const struct decision *named,
                                const struct address *address, uint16_t port);

/*
 * May the sandbox learn of this name? Exactly when it may connect to it on some port.
 * `beyond_web` tells whether one of those is a port other than 80 and 443.
 */
struct decision decide_lookup(const struct judge *judge, const struct name *name, bool *beyond_web);

/* Adds the verdict, the reason, the rule and the policy's digest. */
void record_add_decision(struct record *record, const struct policy *policy,
                         const struct decision *decision);

static inline bool port_is_web(uint16_t port)
{
    return port == 80 || port == 443;
}
