/*
 * The gateway's settings, read from postern.yaml. The structs contain no pointers, so the
 * supervisor can send them to workers as plain bytes.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/net/address_filter.h"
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
    CONFIG_REFERENCE_MAX = 256, /* a policy's name or absolute path */
    CREDENTIALS_MAX = 65536,
    TENANTS_MAX = 256,
    SOURCES_MAX = 128,
    NAMESPACES_MAX = 256,
    BALANCERS_MAX = 64,
    PROXY_EXCEPTIONS_MAX = 64,
    DNS_UPSTREAMS_MAX = 8,
    DNS_ZONES_MAX = 32,
    DNS_HOSTS_MAX = 256,
    DNS_SEARCH_MAX = 32,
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

/* A pool of VMs that are booted in advance. */
struct vm_pool_settings {
    char image[REGISTRY_WORD_MAX];
    uint32_t size, cpus;
    uint64_t memory, disk;
};

struct quota {
    uint32_t sandboxes, snapshots, volumes;
    uint64_t memory, disk; /* totals over all launched sandboxes */
};

enum vm_accel {
    ACCEL_AUTO,
    ACCEL_KVM,
    ACCEL_EMULATED,
};

struct dns_upstreams {
    bool is_configured; /* otherwise they are the host's */
    uint32_t count;
    struct dns_upstream {
        struct address address;
        uint16_t port;
        char interface[16]; /* for a link-local address; otherwise empty */
    } servers[DNS_UPSTREAMS_MAX];
};

/* The config's `dns`, and what the host's resolv.conf adds to it. */
struct dns_settings {
    struct dns_upstreams upstreams;
    uint32_t zone_count;
    struct dns_zone {
        struct hostname domain;
        struct dns_upstreams upstreams;
    } zones[DNS_ZONES_MAX];
    uint32_t host_count; /* a name has one entry for each of its addresses */
    struct dns_host {
        struct hostname name;
        struct address address;
    } hosts[DNS_HOSTS_MAX];
    struct dns_search {
        bool is_configured; /* otherwise it is the host's */
        uint32_t ndots;     /* a name with fewer dots is tried under the domains first */
        uint32_t count;
        struct hostname domains[DNS_SEARCH_MAX];
    } search;
};

/* An address to listen on. Port 0 means that it is not configured. */
struct endpoint {
    struct address address;
    uint16_t port;
};

/* The PEM files of a port's TLS. `key` is empty if it has none. */
struct tls_files {
    char certificate[CONFIG_PATH_MAX], key[CONFIG_PATH_MAX], client_ca[CONFIG_PATH_MAX];
};

/* Where clients reach listen.proxy. Port 0 means that it is not configured. */
struct advertised_proxy {
    struct authority server;
    char scheme[sizeof("https")]; /* if empty, it follows from tls.proxy */
};

/* The addresses from which listen.proxy expects the PROXY protocol. */
struct balancer_ranges {
    uint32_t count;
    struct ip_range all[BALANCERS_MAX];
};

struct upstream_proxy {
    struct authority server; /* port 0 means that there is no upstream proxy */
    char credentials[384];   /* "user:password" */
    uint32_t exception_count;
    struct proxy_exception {
        struct hostname suffix; /* if empty, `range` applies */
        struct ip_range range;
    } exceptions[PROXY_EXCEPTIONS_MAX];
};

struct tenant {
    char name[64];
    char ceiling[CONFIG_REFERENCE_MAX];
    struct quota quota;
};

/* Clients of the `listen` ports that are identified by their source address. */
struct source_range {
    struct ip_range range;
    char policy[CONFIG_REFERENCE_MAX];
    char name[64], tenant[64];
};

/* The pods of the Kubernetes namespaces that match `pattern`. */
struct governed_namespace {
    char pattern[64];
    char policy[64];
    char choices[512]; /* the policies that a pod may choose, with a space between them */
    char tenant[64];   /* if empty, each namespace is a tenant */
};

struct kubernetes_settings {
    struct cluster_settings {
        bool is_configured; /* the config has a `kubernetes` section */
        struct hostname domain;
        struct dns_upstreams dns; /* if there are none, the domain is looked up like any other */
    } cluster;
    struct {
        uint32_t count;
        struct governed_namespace all[NAMESPACES_MAX];
    } namespaces;
};

/* An S3-compatible bucket. */
struct s3_bucket {
    char url[REGISTRY_URL_MAX]; /* no trailing slash; empty if not configured */
    struct authority server;
    char region[REGISTRY_WORD_MAX];
    bool is_read_only;
    struct s3_keys {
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
    uint32_t is_ocsf, newline_framing;
    bool uses_tls;
    struct authority server;
    char roots[CONFIG_PATH_MAX], certificate[CONFIG_PATH_MAX], key[CONFIG_PATH_MAX];
};

struct exporter_secrets {
    char url[2 * KIB];
    char headers[8 * KIB]; /* one per line */
    struct s3_bucket bucket;
};

/*
 * An alert fires at `amount` events or bytes within the window, or at `amount` percent throughout
 * the window. An amount of 0 disables it.
 */
struct alert_threshold {
    uint64_t amount, window_ms;
};

/* Alerts on the number of events in a time window. */
enum rate_alert {
    RATE_ALERT_DENIALS,
    RATE_ALERT_PRIVATE_ADDRESSES,
    RATE_ALERT_SPOOFING,
    RATE_ALERT_DNS_TUNNEL,
    RATE_ALERT_COUNT,
};

/* Resources whose sustained use raises an alert. */
enum vm_resource {
    VM_RESOURCE_CPU,
    VM_RESOURCE_MEMORY,
    VM_RESOURCE_DISK,
    VM_RESOURCE_COUNT,
};

struct alert_settings {
    struct alert_threshold rates[RATE_ALERT_COUNT], upload, resources[VM_RESOURCE_COUNT];
    uint64_t long_run_ms; /* 0 disables the alert */
    uint64_t repeat_ms;   /* the least time between a sandbox's repeats of an alert */
};

struct config {
    char gateway_name[64];
    uint32_t workers;
    struct quota quota;
    uint32_t first_uid;
    struct dns_settings dns;
    struct ipv4_range guests;    /* the gateway's address is the second */
    struct ipv4_range stand_ins; /* for a guest that may not have a name's real address */
    struct public_ranges public_ranges;
    struct {
        uint64_t sniff_ms, connect_ms, idle_ms, approval_ms, drain_ms;
    } timeouts;
    struct upstream_proxy upstream_proxy;
    struct {
        struct endpoint proxy, dns, api;
    } listen;
    struct advertised_proxy advertised;
    struct balancer_ranges balancers;
    char token_key_file[CONFIG_PATH_MAX];
    struct {
        uint32_t count;
        struct source_range all[SOURCES_MAX];
    } sources;
    struct kubernetes_settings kubernetes;
    char policy_directory[CONFIG_PATH_MAX];
    char ceiling[CONFIG_REFERENCE_MAX];
    struct {
        uint32_t count;
        struct tenant all[TENANTS_MAX];
    } tenants;
    char extra_roots[CONFIG_PATH_MAX];
    struct tls_files api_tls, proxy_tls;
    char ca_certificate[CONFIG_PATH_MAX], ca_key[CONFIG_PATH_MAX];
    struct registries registries;
    /*
     * One line for each registry that has credentials: its name, a space, and the Authorization
     * value. pkgcache is the only worker that receives them.
     */
    char registry_credentials[CREDENTIALS_MAX];
    struct registry_auth {
        char username[256];          /* empty for a token */
        char file[CONFIG_PATH_MAX];  /* of the token or the password; empty if it is inline */
    } registry_auth[REGISTRIES_MAX]; /* in the order of `registries` */
    struct {
        char path[CONFIG_PATH_MAX]; /* if empty, `server` applies */
        struct registry_root server;
        bool is_configured; /* otherwise `server` is OSV's own */
        uint64_t refresh_ms;
    } advisories;
    uint64_t cache_size_max, index_lifetime_ms;
    struct s3_bucket bucket; /* only pkgcache receives the keys */
    struct {
        uint64_t segment_size, checkpoint_ms;
        uint64_t retention_ms, size_max, compress_after_ms; /* 0 disables each */
        uint32_t drops;                                     /* on_full: 0 for deny, 1 for drop */
    } audit;
    struct {
        uint32_t count;
        struct exporter_settings all[EXPORTERS_MAX];
    } exporters;
    struct exporter_secrets exporter_secrets[EXPORTERS_MAX]; /* only the exporter receives these */
    struct alert_settings alerts;
    struct {
        uint32_t count;
        char patterns[REDACTIONS_MAX][256];
        uint32_t omits_arguments;
    } redactions;
    struct {
        uint32_t vmm, accel; /* enum vmm_kind, enum vm_accel */
        bool boot_snapshots;
        char cgroup[GUEST_PATH_MAX];
        uint64_t lifetime_ms, keep_stopped_ms, hang_ms;
        uint64_t output_max, volume_size;
        uint32_t pool_count;
        struct vm_pool_settings pools[POOLS_MAX];
    } vm;
    struct {
        uint64_t size_max;
        uint32_t count_max, path_count;
        char paths[ALLOWED_PATHS_MAX][GUEST_PATH_MAX]; /* without leading or trailing slashes */
    } files;
    struct {
        char mirror[REGISTRY_URL_MAX];
        char suite[REGISTRY_WORD_MAX];
        char keyring[CONFIG_PATH_MAX];
        bool apt_is_configured; /* so neither the host's sources nor the image's are added */
    } image;
};

static inline uint32_t config_gateway_address(const struct config *config)
{
    return config->guests.first + 1;
}

/* Whether the name belongs to the cluster of the config's `kubernetes` section. */
static inline bool config_is_cluster_name(const struct config *config, const struct hostname *name)
{
    const struct cluster_settings *cluster = &config->kubernetes.cluster;
    return cluster->is_configured && hostname_is_within(name, cluster->domain.text);
}

/* Whether a policy reference is a file path rather than a policy's name. */
bool config_is_policy_path(struct slice reference);

/* Ignores case. Returns NULL for a tenant that the config does not list. */
const struct tenant *config_find_tenant(const struct config *config, const char *name);

/* Whether connections to `target` go through the upstream proxy. */
bool config_uses_proxy(const struct config *config, const struct authority *target);

/*
 * Sets `config` to the defaults, and then applies `text`. `source` is the file's name, for error
 * messages. Relative paths are resolved against its directory.
 */
MUST_CHECK int config_parse(struct slice text, const char *source, struct config *config,
                            struct error *error);
