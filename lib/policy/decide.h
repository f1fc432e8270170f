/*
 * The one evaluator. DNS, connections, the package cache and `policy explain` all ask here. It is
 * pure: it looks nothing up and opens nothing.
 */
#pragma once

#include "lib/audit/record.h"
#include "lib/net/guard.h"
#include "lib/policy/policy.h"

/* A decision must pass each of these that is there. */
enum layer {
    LAYER_OWN,
    LAYER_SITE_CEILING,
    LAYER_TENANT_CEILING,
    LAYER_COUNT,
};

/* Everything that a decision depends on. */
struct judge {
    const struct policy *layers[LAYER_COUNT]; /* a ceiling may be NULL */
    const struct guard *guard;
    const struct registries *registries;
    bool udp;           /* of the connection in question */
    const char *tenant; /* NULL or empty for none */
};

/* Judges that agree in this treat every package alike, once its registry is allowed. */
struct package_grounds {
    struct digest rules[LAYER_COUNT];
    uint8_t observes;
};

struct package_grounds judge_package_grounds(const struct judge *context);

enum place {
    PLACE_OUTSIDE,
    PLACE_GATEWAY, /* NAME_OF_GATEWAY */
    PLACE_HOST,    /* NAME_OF_HOST */
};

/* A zeroed one denies. `rule` points into a policy, and lives as long as that does. */
struct decision {
    enum verdict verdict;
    enum reason reason; /* unless it is plainly allowed */
    enum place place;
    const char *rule; /* "allow ok.example:443 (ci.yaml:4)", or NULL if no rule applied */
    bool by_star;     /* nothing narrower than "*" applied */
    bool by_wildcard; /* the guest chose part of the name */
    bool forbidden;  /* a deny rule names it, so neither its address nor the cache is a way round */
    bool inspects;   /* TLS to it is opened */
    bool by_request; /* methods or paths decide, so nothing but HTTP may pass */
    bool by_path, by_address;
    uint8_t asks;     /* a bit for each layer that lets it through only once a person approves */
    uint16_t secrets; /* a bit for each of the sandbox's that may be sent there */
    uint8_t allows_private;          /* a bit for each layer */
    const struct registry *registry; /* the cache answers here, and the origin is not dialled */
    const char *unlisted;            /* the registry that is there, where --packages would help */
};

/* Whether it goes through, which in observe mode it does though the policy would deny it. */
static inline bool decision_allows(const struct decision *decision)
{
    return decision->verdict != VERDICT_DENY;
}

/* Whether the gateway answers itself, over HTTP. */
static inline bool decision_is_local(const struct decision *decision)
{
    return decision->registry || decision->place == PLACE_GATEWAY;
}

static inline struct decision decision_deny(enum reason reason)
{
    return (struct decision){.reason = reason};
}

/* May the sandbox connect to this name or address? A name's addresses are judged in their turn. */
struct decision decide_connection(const struct judge *context, const struct authority *target);

/* The same where the cache will not answer: may the gateway dial it? */
struct decision decide_dial(const struct judge *context, const struct authority *target);

/*
 * The same for one HTTP request, whose path is decoded. Where a registry's host also serves other
 * things, the path decides between the cache and the network rules.
 */
struct decision decide_request(const struct judge *context, const struct authority *target,
                               struct slice path);

/* May the sandbox use this registry, by whichever name it came to it? */
struct decision decide_registry(const struct judge *context, const struct registry *registry);

/* Where in a registry a request leads that decide_request() has given to it. */
struct registry_match decision_locate(const struct decision *decision,
                                      const struct authority *target, struct slice path);

/*
 * For a request to a target whose own decision is `by_request`. `path` is as the client sent it,
 * without its query.
 */
struct decision decide_method_and_path(const struct judge *context, const struct authority *target,
                                       struct slice method, struct slice path);

/* May a name that `named` allows be dialled at this address? */
struct decision decide_resolved(const struct judge *context, const struct decision *named,
                                const struct address *address, uint16_t port);

/*
 * May the sandbox learn of this name? Exactly when it may connect to it on some port.
 * `beyond_web` tells whether one of those is other than TCP's 80 and 443.
 */
struct decision decide_lookup(const struct judge *context, const struct name *name,
                              bool *beyond_web);

/* The lowest that any layer sets, else `otherwise`. */
uint64_t judge_limit(const struct judge *context, enum limit limit, uint64_t fallback);

/* Adds the verdict, the reason, the rule and the policy's digest. */
void record_add_decision(struct record *record, const struct judge *context,
                         const struct decision *decision);

static inline bool port_is_web(uint16_t port)
{
    return port == 80 || port == 443;
}
