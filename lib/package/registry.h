/* The package registries that a gateway knows, and how a guest's request is matched to one. */
#pragma once

#include "lib/base/error.h"
#include "lib/net/authority.h"

enum ecosystem {
    ECOSYSTEM_APT,
    ECOSYSTEM_COUNT,
};

/* In the order of the enum. */
#define ECOSYSTEM_NAMES "apt"

enum {
    REGISTRIES_MAX = 16,
    REGISTRY_ROOTS_MAX = 12,
    REGISTRY_HOSTS_MAX = 8,
    REGISTRY_SUITES_MAX = 6,
    REGISTRY_URL_MAX = 384,
    REGISTRY_WORD_MAX = 32,
    PACKAGE_PATH_MAX = 512, /* of a file below a root */
};

/* One URL that Postern fetches from. An apt registry has one for each archive. */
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

const struct registry *registries_find(const struct registries *registries, const char *name);

enum registry_door {
    DOOR_NONE,
    DOOR_CLEAR, /* the cache answers here */
    DOOR_TLS,   /* the registry itself does, beyond the cache's sight */
};

/* What a guest finds of this registry at a host and port. Port 0 asks about any port. */
enum registry_door registry_door_at(const struct registry *registry, const struct authority *where);

/* The root with the longest path that a request falls under, and the rest of its path. */
const struct registry_root *registry_match(const struct registry *registry,
                                           const struct authority *where, struct slice path,
                                           struct slice *below);

/* Whether a decoded path is one that a registry may hold: relative, plain, and with no "..". */
bool package_path_is_valid(struct slice path);
