/* The gateway's settings. They hold no pointer, so the supervisor hands them on as they are. */
#pragma once

#include "lib/base/error.h"
#include "lib/net/guard.h"
#include "lib/package/registry.h"

#define CONFIG_DEFAULT_PATH "/etc/postern/postern.yaml"
#define POLICY_DEFAULT_DIRECTORY "/etc/postern/policies"

#define TIMEOUT_MAX_MS (30 * 86400000ULL)
#define VM_SIZE_MAX (1024 * GIB)
#define VM_MEMORY_MIN (128 * MIB)
#define VM_DISK_MIN (64 * MIB)
#define VM_DEFAULT_MEMORY GIB
#define VM_DEFAULT_DISK (4 * GIB)

enum {
    CONFIG_PATH_MAX = 1024,
    CONFIG_REFERENCE_MAX = 256, /* a policy's name, or its absolute path */
    CREDENTIALS_MAX = 65536,
    TENANTS_MAX = 256,
    SOURCES_MAX = 128,
    PROXY_EXCEPTIONS_MAX = 64,
    DNS_UPSTREAMS_MAX = 8,
    WORKERS_MAX = 16,
    SANDBOXES_MAX = 16000,
    VM_CPUS_MAX = 64,
    POOLS_MAX = 8,
    POOL_SIZE_MAX = 256,
    GUEST_PATH_MAX = 256,
    ALLOWED_PATHS_MAX = 16,
    REDACTIONS_MAX = 32,
    EXPORTERS_MAX = 8,
};

enum vmm_kind {
    VMM_QEMU,
    VMM_FIRECRACKER,
};

/* VMs that are kept ready. */
struct pool {
    char image[REGISTRY_WORD_MAX];
    uint32_t size, cpus;
    uint64_t memory, disk;
};

struct quota {
    uint32_t sandboxes, snapshots, volumes;
    uint64_t memory, disk; /* of all launched sandboxes together */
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

/* Its port is 0 where there is none. */
struct endpoint {
    struct address address;
    uint16_t port;
};

struct upstream_proxy {
    struct authority server; /* its port is 0 where there is none */
    char credentials[384];   /* "user:password" */
    uint32_t exception_count;
    struct proxy_exception {
        struct name suffix; /* else the range */
        struct range range;
    } exceptions[PROXY_EXCEPTIONS_MAX];
};

struct tenant {
    char name[64];
    char ceiling[CONFIG_REFERENCE_MAX];
    struct quota quota;
};

/* Callers of `listen` who are known by their address. */
struct source_range {
    struct range range;
    char policy[CONFIG_REFERENCE_MAX];
    char name[64], tenant[64];
};

/* An S3-compatible store. */
struct bucket {
    char url[REGISTRY_URL_MAX]; /* with no final slash; empty where there is none */
    struct authority server;
    char region[REGISTRY_WORD_MAX];
    bool is_read_only;
    struct bucket_keys {
        char access[256], secret[256], signing[256], session[4 * KIB];
    } keys;
};

enum exporter_kind {
    EXPORTER_OTLP,
    EXPORTER_SYSLOG,
    EXPORTER_WEBHOOK,
    EXPORTER_STDOUT,
    EXPORTER_S3,
};

static inline const char *exporter_kind_name(enum exporter_kind kind)
{
    return (const char *const[]){"otlp", "syslog", "webhook", "stdout", "s3"}[kind];
}

struct exporter_settings {
    char name[REGISTRY_WORD_MAX];
    uint32_t kind; /* enum exporter_kind */
    uint32_t is_ocsf, frames_by_line;
    bool uses_tls;
    struct authority server;
    char roots[CONFIG_PATH_MAX], certificate[CONFIG_PATH_MAX], key[CONFIG_PATH_MAX];
};

struct exporter_secrets {
    char url[2 * KIB];
    char headers[8 * KIB]; /* one to a line */
    struct bucket bucket;
};

/* That much within the span, or that many percent throughout it. With no amount it is off. */
struct threshold {
    uint64_t amount, span_ms;
};

enum burst {
    BURST_DENIALS,
    BURST_PRIVATE,
    BURST_SPOOFING,
    BURST_TUNNEL,
    BURST_COUNT,
};

enum gauge {
    GAUGE_CPU,
    GAUGE_MEMORY,
    GAUGE_DISK,
    GAUGE_COUNT,
};

struct alert_settings {
    struct threshold bursts[BURST_COUNT], upload, pressures[GAUGE_COUNT];
    uint64_t long_run_ms; /* 0 for never */
    uint64_t repeat_ms;   /* before one sandbox has the same alert again */
};

struct config {
    char gateway_name[64];
    uint32_t workers;
    struct quota quota;
    uint32_t first_uid;
    struct dns_upstreams dns;
    struct guest_range guests;
    struct public_ranges public_ranges;
    struct {
        uint64_t greeting_ms, connect_ms, idle_ms, approval_ms;
    } timeouts;
    struct upstream_proxy upstream_proxy;
    struct {
        struct endpoint proxy, dns, api;
    } listen;
    struct {
        uint32_t count;
        struct source_range all[SOURCES_MAX];
    } sources;
    char policy_directory[CONFIG_PATH_MAX];
    char ceiling[CONFIG_REFERENCE_MAX];
    struct {
        uint32_t count;
        struct tenant all[TENANTS_MAX];
    } tenants;
    char extra_roots[CONFIG_PATH_MAX];
    char api_certificate[CONFIG_PATH_MAX], api_key[CONFIG_PATH_MAX];
    char ca_certificate[CONFIG_PATH_MAX], ca_key[CONFIG_PATH_MAX];
    struct registries registries;
    /* A line for each registry that has any: its name, a space, and Authorization's value. Of the
     * workers only pkgcache is given them. */
    char registry_credentials[CREDENTIALS_MAX];
    struct {
        char path[CONFIG_PATH_MAX]; /* else the URL, or neither */
        struct registry_root server;
        uint64_t refresh_ms;
    } advisories;
    uint64_t cache_size_max, index_lifetime_ms;
    struct bucket bucket; /* only pkgcache is given its keys */
    struct {
        uint64_t segment_size, checkpoint_ms;
        uint64_t retention_ms, size_max, pack_after_ms; /* each 0 for none */
        uint32_t drops;                                 /* on_full */
    } audit;
    struct {
        uint32_t count;
        struct exporter_settings all[EXPORTERS_MAX];
    } exporters;
    struct exporter_secrets exporter_secrets[EXPORTERS_MAX]; /* only the exporter is given them */
    struct alert_settings alerts;
    struct {
        uint32_t count;
        char patterns[REDACTIONS_MAX][256];
        uint32_t omits_arguments;
    } redactions;
    struct {
        uint32_t vmm, accel; /* enum vmm_kind, enum accel */
        bool boot_snapshots;
        char cgroup[GUEST_PATH_MAX];
        uint64_t lifetime_ms, keep_stopped_ms, hang_ms;
        uint64_t output_max, volume_size;
        uint32_t pool_count;
        struct pool pools[POOLS_MAX];
    } vm;
    struct {
        uint64_t size_max;
        uint32_t count_max, path_count;
        char paths[ALLOWED_PATHS_MAX][GUEST_PATH_MAX]; /* with no slash at either end */
    } files;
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

/* Whether a reference to a policy is a file's path, and not a name. */
bool config_is_path(struct slice reference);

const struct tenant *config_find_tenant(const struct config *config, const char *name);

/* Whether what is for this host goes by way of the upstream proxy. */
bool config_uses_proxy(const struct config *config, const struct authority *target);

/* The defaults, with what the text sets. Relative paths start from the directory of `source`. */
MUST_CHECK int config_parse(struct slice text, const char *source, struct config *config,
                            struct error *error);

/*
 * Reads the file, then takes what it leaves open from the host: resolvers, registries, a name.
 * With no `path`, the default file is read if there is one.
 */
MUST_CHECK int config_load(const char *path, struct config *config, struct error *error);
