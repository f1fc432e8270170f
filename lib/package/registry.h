/* The package registries that a gateway knows, and how a guest's request is matched to one. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/net/authority.h"
#include "lib/package/layout.h"

/* On the gateway's own host name, this prefix and a registry's name lead to that registry. */
#define MIRROR_PATH "/packages/"

enum {
    REGISTRIES_MAX = 64,
    REGISTRY_ROOTS_MAX = 15,
    REGISTRY_HOSTS_MAX = 8,
    REGISTRY_SUITES_MAX = 8,
    REGISTRY_URL_MAX = 384,
    REGISTRY_WORD_MAX = 32,
    REGISTRY_LIST_MAX = 1024,
};

/*
 * One URL that Postern fetches from. A registry has one root, unless its ecosystem
 * `has_many_roots`.
 */
struct registry_root {
    char url[REGISTRY_URL_MAX]; /* with no final slash */
    uint16_t path_offset;
    uint16_t clear_port; /* the port on which guests ask for this root over http:// */
    struct authority authority;
    /* The apt suites to search when a guest asks for a package without having fetched an index. */
    uint32_t suite_count;
    char suites[REGISTRY_SUITES_MAX][REGISTRY_WORD_MAX];
};

struct registry {
    char name[REGISTRY_WORD_MAX];
    uint32_t ecosystem; /* enum ecosystem */
    char found_in[128];
    /*
     * Its hosts are ordinary hosts for a sandbox whose policies neither list it nor have rules for
     * its ecosystem.
     */
    bool is_optional;
    bool is_companion;   /* a policy that lists its ecosystem's default registry lists it too */
    bool must_be_public; /* an imported image named it, and the operator did not */
    uint32_t root_count, host_count;
    struct registry_root roots[REGISTRY_ROOTS_MAX];
    struct hostname hosts[REGISTRY_HOSTS_MAX]; /* aliases under which guests may ask */
    /* how many of `hosts`, from the first, are in the config */
    uint32_t named_hosts;
    /* Lists of words, each followed by a space. An empty `tenants` means all tenants. */
    char claims[REGISTRY_LIST_MAX], tenants[REGISTRY_LIST_MAX];
    /* Go's checksum database; unset if the registry proxies one */
    struct registry_root sum_database;
    struct registry_root sum_index; /* see `public_sum_index` in the ecosystem's descriptor */
};

struct registries {
    uint32_t count;
    struct registry all[REGISTRIES_MAX];
};

/* Whether the text is valid as the name of a registry or a suite. */
bool registry_name_is_valid(struct slice text);
MUST_CHECK int registry_root_parse(struct slice url, struct registry_root *root,
                                   struct error *error);
/* Removes the ecosystem's `url_suffix` from the URLs, where they have it. */
void registry_trim_roots(struct registry *registry);
struct slice registry_root_path(const struct registry_root *root);
bool registry_root_has_suite(const struct registry_root *root, const char *suite);
/* Returns false if the suite's name is invalid or the root has too many suites. */
bool registry_root_add_suite(struct registry_root *root, struct slice suite);
/* Adds an alias, unless the registry already has it or has too many. */
void registry_add_host(struct registry *registry, const struct hostname *host);

const struct registry *registries_find(const struct registries *registries, struct slice name);
/* The path that follows MIRROR_PATH and the registry's name in the URL that clients are given. */
const char *registry_mirror_suffix(const struct registry *registry);
bool registry_serves_tenant(const struct registry *registry, const char *tenant);

/* Appends the NAME=VALUE lines that point a process sandbox's clients at the default registries. */
void registries_add_variables(const struct registries *registries, struct buffer *out);

/* Whether any glob in the list `claims` matches a normalised package name. */
bool claims_match(struct slice claims, struct slice name);
/* Returns the registry that claims the package, and so is its only permitted source; or NULL. */
const struct registry *registries_find_owner(const struct registries *registries,
                                             enum ecosystem ecosystem, struct slice name);

/* Whether guests reach the registry at this host and port. Port 0 matches any port. */
bool registry_is_at(const struct registry *registry, const struct authority *where);

struct registry_match {
    const struct registry_root *root; /* NULL if the request is not for this registry */
    struct slice relative_path;       /* the path relative to the root */
    size_t rank;                      /* higher if more of the root's path matched */
};

/*
 * Finds the root that best matches a decoded path. For a request under MIRROR_PATH, `where` is NULL
 * and `path` is the part after the registry's name.
 */
struct registry_match registry_match(const struct registry *registry, const struct authority *where,
                                     struct slice path);

/* Whether a decoded path can name a registry's file: relative, with safe characters and no "..". */
bool package_path_is_valid(struct slice path);
/* The same for one ecosystem, which may allow more characters. */
bool package_path_is_valid_in(enum ecosystem ecosystem, struct slice path);
