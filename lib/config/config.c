#include "lib/config/config.h"

#include "lib/base/text.h"
#include "lib/config/access.h"
#include "lib/config/audit.h"
#include "lib/config/bucket.h"
#include "lib/config/dns.h"
#include "lib/config/exporters.h"
#include "lib/config/kubernetes.h"
#include "lib/config/launcher.h"
#include "lib/config/proxy.h"
#include "lib/config/registries.h"
#include "lib/config/values.h"
#include "lib/formats/schema.h"

#define OSV_ARCHIVES "https://osv-vulnerabilities.storage.googleapis.com"

#define AT(member) .offset = offsetof(struct config, member)

enum {
    GUEST_PREFIX_MAX = 30,
    STAND_IN_PREFIX_MAX = 20, /* more addresses than a sandbox's address map holds */
};

/* Reads a range that exists only between the guests and the gateway. */
static int read_inner_range(const struct yaml_node *node, const char *key, unsigned prefix_max,
                            struct ipv4_range *out, struct error *error)
{
    static const struct address_filter fixed_ranges_only;
    struct ip_range range;

    if (config_read_range(node, &range, error) < 0)
        return -EINVAL;
    if (!address_is_ipv4(&range.first) || range.bits < 96 + 8 || range.bits > 96 + prefix_max)
        return FAIL_AT(node, error, "%s must be IPv4, from a /8 to a /%u", key, prefix_max);
    if (address_to_ipv4(&range.first) >= IPV4(224, 0, 0, 0) ||
        address_filter_classify(&fixed_ranges_only, &range.first) == ADDRESS_SPECIAL)
        return FAIL_AT(node, error, "%s cannot use loopback, link-local or multicast addresses",
                       key);
    *out = (struct ipv4_range){address_to_ipv4(&range.first), 1U << (128 - range.bits)};
    return 0;
}

static int read_guest_range(const struct yaml_node *node, void *target, struct error *error)
{
    return read_inner_range(node, "guest_range", GUEST_PREFIX_MAX, target, error);
}

static int read_stand_in_range(const struct yaml_node *node, void *target, struct error *error)
{
    return read_inner_range(node, "stand_in_range", STAND_IN_PREFIX_MAX, target, error);
}

static int check_inner_ranges(const struct config *config, struct error *error)
{
    if (ipv4_range_contains(config->guests, config->stand_ins.first) ||
        ipv4_range_contains(config->stand_ins, config->guests.first))
        return FAIL(error, -EINVAL,
                    "network.guest_range overlaps network.stand_in_range; their defaults are "
                    "100.96.0.0/16 and 198.18.0.0/15");
    return 0;
}

static int read_public_range(const struct yaml_node *node, void *target, struct error *error)
{
    struct public_ranges *ranges = target;

    if (ranges->count == ARRAY_SIZE(ranges->ranges))
        return FAIL_AT(node, error, "more than %d ranges", PUBLIC_RANGES_MAX);
    return config_read_range(node, &ranges->ranges[ranges->count++], error);
}

static int read_public_ranges(const struct yaml_node *node, void *target, struct error *error)
{
    return schema_read_list(node, read_public_range, target, error);
}

static int read_storage_size(const struct yaml_node *node, void *target, struct error *error)
{
    if (schema_read_size(node, target, error) < 0)
        return -EINVAL;
    if (*(uint64_t *)target < 4 * KIB || *(uint64_t *)target > INT64_MAX)
        return FAIL_AT(node, error, "'%s' is out of range; write it with a unit, like 20GiB",
                       node->text.data);
    return 0;
}

static int read_workers(const struct yaml_node *node, void *target, struct error *error)
{
    return schema_read_number(node, 1, WORKERS_MAX, target, error);
}

static int read_first_uid(const struct yaml_node *node, void *target, struct error *error)
{
    return schema_read_number(node, 1000, INT32_MAX - 2 * SANDBOXES_MAX, target, error);
}

static int read_name(const struct yaml_node *node, void *target, struct error *error)
{
    struct config *config = target;
    return schema_read_text(node, config->gateway_name, sizeof(config->gateway_name), error);
}

static int read_mirror(const struct yaml_node *node, void *target, struct error *error)
{
    struct registry_root root;

    if (config_read_root(node, &root, error) < 0)
        return -EINVAL;
    text_copy(target, REGISTRY_URL_MAX, slice_of(root.url));
    return 0;
}

static const struct schema_key network_keys[] = {
    {"guest_range", read_guest_range, AT(guests)},
    {"stand_in_range", read_stand_in_range, AT(stand_ins)},
    {"public_ranges", read_public_ranges, AT(public_ranges)},
    {"upstream_proxy", config_read_upstream_proxy, AT(upstream_proxy)},
    {0},
};

static const struct schema_key timeout_keys[] = {
    {"greeting", config_read_timeout, AT(timeouts.sniff_ms)},
    {"connect", config_read_timeout, AT(timeouts.connect_ms)},
    {"idle", config_read_timeout, AT(timeouts.idle_ms)},
    {"approval", config_read_timeout, AT(timeouts.approval_ms)},
    {"drain", config_read_timeout, AT(timeouts.drain_ms)},
    {0},
};

static const struct schema_key listen_keys[] = {
    {"proxy", config_read_endpoint, AT(listen.proxy)},
    {"dns", config_read_endpoint, AT(listen.dns)},
    {"api", config_read_endpoint, AT(listen.api)},
    {"advertise", config_read_advertised, AT(advertised)},
    {"proxy_protocol", config_read_balancers, AT(balancers)},
    {"token_key_file", config_read_file_path, AT(token_key_file)},
    {0},
};

static const struct schema_key api_tls_keys[] = {
    {"cert", config_read_file_path, AT(api_tls.certificate)},
    {"key", config_read_file_path, AT(api_tls.key)},
    {0},
};

static const struct schema_key proxy_tls_keys[] = {
    {"cert", config_read_file_path, AT(proxy_tls.certificate)},
    {"key", config_read_file_path, AT(proxy_tls.key)},
    {"client_ca", config_read_file_path, AT(proxy_tls.client_ca)},
    {0},
};

static const struct schema_key ca_keys[] = {
    {"cert", config_read_file_path, AT(ca_certificate)},
    {"key", config_read_file_path, AT(ca_key)},
    {0},
};

static const struct schema_key tls_keys[] = {
    {"api", .keys = api_tls_keys},
    {"proxy", .keys = proxy_tls_keys},
    {"extra_roots", config_read_file_path, AT(extra_roots)},
    {"ca", .keys = ca_keys},
    {0},
};

static const struct schema_key cache_keys[] = {
    {"max_size", read_storage_size, AT(cache_size_max)},
    {"index_lifetime", schema_read_duration, AT(index_lifetime_ms)},
    {"s3", config_read_bucket, AT(bucket)},
    {0},
};

static const struct schema_key advisory_keys[] = {
    {"source", .read = config_read_advisory_source},
    {"refresh", config_read_timeout, AT(advisories.refresh_ms)},
    {0},
};

static const struct schema_key image_keys[] = {
    {"mirror", read_mirror, AT(image.mirror)},
    {"suite", config_read_word, AT(image.suite)},
    {"keyring", config_read_file_path, AT(image.keyring)},
    {0},
};

static const struct schema_key top_keys[] = {
    {"workers", read_workers, AT(workers)},
    {"version", .read = schema_read_version},
    {"name", .read = read_name},
    {"first_uid", read_first_uid, AT(first_uid)},
    {"dns", .keys = config_dns_keys, AT(dns)},
    {"network", .keys = network_keys},
    {"timeouts", .keys = timeout_keys},
    {"tls", .keys = tls_keys},
    {"registries", .read = config_read_registries},
    {"cache", .keys = cache_keys},
    {"audit", .keys = config_audit_keys},
    {"vm", .keys = config_vm_keys},
    {"files", .keys = config_file_keys},
    {"image", .keys = image_keys},
    {"limits", config_read_quota, AT(quota)},
    {"listen", .keys = listen_keys},
    {"sources", .read = config_read_sources},
    {"kubernetes", config_read_kubernetes, AT(kubernetes)},
    {"policy_dir", config_read_directory, AT(policy_directory)},
    {"ceiling", config_read_policy_reference, AT(ceiling)},
    {"tenants", .read = config_read_tenants},
    {"advisories", .keys = advisory_keys},
    {"alerts", .keys = config_alert_keys},
    {0},
};

static void set_defaults(struct config *config)
{
    memset(config, 0, sizeof(*config));
    config->workers = 1;
    config->quota = (struct quota){4000, 1000, 1000, UINT64_MAX, UINT64_MAX};
    config_set_launcher_defaults(config);
    /* This is above the uid ranges that distributions, systemd and container tools allocate. */
    config->first_uid = 1900000000;
    config->guests = (struct ipv4_range){IPV4(100, 96, 0, 0), 1U << 16};
    config->stand_ins = (struct ipv4_range){IPV4(198, 18, 0, 0), 1U << 17};
    config->timeouts.sniff_ms = 30000;
    config->timeouts.connect_ms = 10000;
    /* Longer than the two hours after which Linux sends a socket's first keepalive. */
    config->timeouts.idle_ms = 3 * 3600000ULL;
    config->timeouts.approval_ms = 60000;
    config->timeouts.drain_ms = 600000;
    config->cache_size_max = 20 * GIB;
    config->index_lifetime_ms = 60000;
    config->advisories.refresh_ms = 3600000;
    ignore_result(
        registry_root_parse(SLICE(OSV_ARCHIVES), &config->advisories.server, &(struct error){0}));
    config_set_audit_defaults(config);
    config_set_kubernetes_defaults(&config->kubernetes);
    TEXT_COPY(config->policy_directory, SLICE(POLICY_DEFAULT_DIRECTORY));
    TEXT_COPY(config->image.suite, SLICE("bookworm"));
}

int config_parse(struct slice text, const char *source, struct config *config, struct error *error)
{
    CLEANUP(yaml_release) struct yaml_node *root = NULL;
    int status = yaml_parse(text, source, &root, error);

    set_defaults(config);
    if (status == 0)
        status = schema_read_map(root, top_keys, config, error);
    if (status == 0 &&
        (check_inner_ranges(config, error) < 0 || config_check_access(config, error) < 0 ||
         config_resolve_s3_exporters(config, error) < 0))
        return FAIL_CONTEXT(error, -EINVAL, "%s", source);
    return status;
}
