/* The package registries that a gateway knows, and how a guest's request is matched to one. */
#pragma once

#include "lib/base/error.h"
#include "lib/net/authority.h"
#include "lib/package/ecosystem.h"

/* On the gateway's own name, this and a registry's name lead to that registry. */
#define MIRROR_PATH "/packages/"
#define GO_SUM_DATABASE "sum.golang.org" /* which Go uses unless it is told otherwise */

enum {
    REGISTRIES_MAX = 64,
    REGISTRY_ROOTS_MAX = 12,
    REGISTRY_HOSTS_MAX = 8,
    REGISTRY_SUITES_MAX = 6,
    REGISTRY_URL_MAX = 384,
    REGISTRY_WORD_MAX = 32,
    REGISTRY_LIST_MAX = 1024,
    PACKAGE_PATH_MAX = 512, /* of a file below a root */
};

/* One URL that Postern fetches from. Only an apt registry has several: one for each archive. */
struct registry_root {
    char url[REGISTRY_URL_MAX]; /* with no final slash */
    uint16_t path_offset;
    uint16_t clear_port; /* where guests ask for it over http:// */
    struct authority authority;
    /* Where to look for a package that a guest asks for without having fetched an index. */
    uint32_t suite_count;
    char suites[REGISTRY_SUITES_MAX][REGISTRY_WORD_MAX];
};

struct registry {
    char name[REGISTRY_WORD_MAX];
    uint32_t ecosystem; /* enum ecosystem */
    char found_in[128];
    uint32_t root_count, host_count;
    struct registry_root roots[REGISTRY_ROOTS_MAX];
    struct name hosts[REGISTRY_HOSTS_MAX]; /* further names under which guests ask */
    uint32_t named_hosts;                  /* how many of those the operator wrote */
    /* Each word has a space after it. With no tenants it is for all. */
    char claims[REGISTRY_LIST_MAX], tenants[REGISTRY_LIST_MAX];
    struct registry_root sum_database; /* Go's, unless the registry relays one itself */
};

struct registries {
    uint32_t count;
    struct registry all[REGISTRIES_MAX];
};

bool registry_is_word(struct slice text);
MUST_CHECK int registry_root_parse(struct slice url, struct registry_root *root,
                                   struct error *error);
struct slice registry_root_path(const struct registry_root *root);
bool registry_root_has_suite(const struct registry_root *root, const char *suite);
/* False if the suite's name is not a word, or there is no room. */
bool registry_root_add_suite(struct registry_root *root, struct slice suite);
/* Passes over one that it has, or has no room for. */
void registry_add_host(struct registry *registry, const struct name *host);

const struct registry *registries_find(const struct registries *registries, struct slice name);
bool registry_serves_tenant(const struct registry *registry, const char *tenant);

/* Whether one of these globs covers a normalised name. */
bool claims_cover(struct slice claims, struct slice name);
/* The registry that alone may supply a package, or NULL. */
const struct registry *registries_find_claimant(const struct registries *registries,
                                                enum ecosystem ecosystem, struct slice name);

/* Whether guests find it at this host and port. Port 0 asks about any port. */
bool registry_is_at(const struct registry *registry, const struct authority *where);

struct registry_match {
    const struct registry_root *root; /* NULL if the request is not for the registry */
    struct slice below;               /* the rest of the path */
    size_t merit;                     /* higher where more of the root's path was there */
};

/* `path` is decoded. For the mirror, `where` is NULL and the path follows the registry's name. */
struct registry_match registry_match(const struct registry *registry, const struct authority *where,
                                     struct slice path);

/* Whether a decoded path is one that a registry may hold: relative, plain, and with no "..". */
bool package_path_is_valid(struct slice path);
