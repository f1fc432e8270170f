/* The gateway's settings. They hold no pointer, so the supervisor hands them on as they are. */
#pragma once

#include "lib/base/error.h"
#include "lib/net/guard.h"
#include "lib/package/registry.h"

#define CONFIG_DEFAULT_PATH "/etc/postern/postern.yaml"

enum {
    CONFIG_PATH_MAX = 1024,
    DNS_UPSTREAMS_MAX = 8,
    WORKERS_MAX = 16,
    SANDBOXES_MAX = 16000,
};

enum accel {
    ACCEL_AUTO,
    ACCEL_KVM,
    ACCEL_EMULATED,
};

struct dns_upstreams {
    uint32_t count;
    struct {
        struct address address;
        uint16_t port;
    } servers[DNS_UPSTREAMS_MAX];
};

struct guest_range {
    uint32_t first, size; /* the gateway is first + 1 */
};

struct config {
    char gateway_name[64];
    uint32_t workers;
    uint32_t sandboxes_max;
    uint32_t first_uid;
    struct dns_upstreams dns;
    struct guest_range guests;
    struct public_ranges public_ranges;
    struct {
        uint64_t greeting_ms, connect_ms, idle_ms;
    } timeouts;
    char extra_roots[CONFIG_PATH_MAX];
    struct registries registries;
    uint64_t cache_size_max;
    uint64_t segment_size;
    uint32_t accel; /* enum accel */
    struct {
        char mirror[REGISTRY_URL_MAX];
        char suite[REGISTRY_WORD_MAX];
        char keyring[CONFIG_PATH_MAX];
    } image;
};

static inline uint32_t config_gateway_address(const struct config *config)
{
    return config->guests.first + 1;
}

/* The defaults, with what the text sets. Relative paths start from the directory of `source`. */
MUST_CHECK int config_parse(struct slice text, const char *source, struct config *config,
                            struct error *error);

/*
 * Reads the file, then takes what it leaves open from the host: resolvers, registries, a name.
 * With no `path`, the default file is read if there is one.
 */
MUST_CHECK int config_load(const char *path, struct config *config, struct error *error);
