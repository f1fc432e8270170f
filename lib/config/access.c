#include "lib/config/access.h"

#include "lib/base/text.h"
#include "lib/config/values.h"

int config_read_name(const struct yaml_node *node, void *target, struct error *error)
{
    if (node->text.size == 0 || !ascii_is_alphanumeric(node->text.data[0]) ||
        !slice_is_alphanumeric_or(node->text, "._-"))
        return FAIL_AT(node, error, "'%s' cannot be a name: use letters, digits, '.', '_' and '-'",
                       node->text.data);
    return schema_read_text(node, target, sizeof(((struct tenant *)0)->name), error);
}

struct parsed_source {
    struct source_range source;
    const struct yaml_node *range;
};

static int read_source(const struct yaml_node *node, void *target, struct error *error)
{
    static const struct schema_key keys[] = {
        {"range", schema_keep_node, .offset = offsetof(struct parsed_source, range)},
        {"policy", config_read_policy_reference,
         .offset = offsetof(struct parsed_source, source.policy)},
        {"name", config_read_name, .offset = offsetof(struct parsed_source, source.name)},
        {"tenant", config_read_name, .offset = offsetof(struct parsed_source, source.tenant)},
        {0},
    };
    struct config *config = target;
    struct parsed_source parsed = {0};
    struct source_range *source = &parsed.source;

    if (schema_read_map(node, keys, &parsed, error) < 0)
        return -EINVAL;
    if (!parsed.range || !source->policy[0])
        return FAIL_AT(node, error, "a source needs both, like {range: 10.4.0.0/16, policy: ci}");
    if (config_read_range(parsed.range, &source->range, error) < 0)
        return -EINVAL;
    if (!source->name[0])
        TEXT_FORMAT(source->name, "source-%s", ip_range_format(&source->range).text);
    for (char *separator; (separator = strpbrk(source->name, "/:"));)
        *separator = '_';
    for (uint32_t i = 0; i < config->sources.count; i++)
        if (strcmp(config->sources.all[i].name, source->name) == 0 ||
            memcmp(&config->sources.all[i].range, &source->range, sizeof(source->range)) == 0)
            return FAIL_AT(node, error, "an earlier source has the same range or name");
    if (config->sources.count == SOURCES_MAX)
        return FAIL_AT(node, error, "more than %d sources", SOURCES_MAX);
    config->sources.all[config->sources.count++] = *source;
    return 0;
}

int config_read_sources(const struct yaml_node *node, void *config, struct error *error)
{
    return schema_read_list(node, read_source, config, error);
}

int config_read_advertised(const struct yaml_node *node, void *target, struct error *error)
{
    struct advertised_proxy *advertised = target;
    struct slice text = slice_trim(node->text);

    if (slice_strip_prefix_nocase(&text, "https://"))
        TEXT_COPY(advertised->scheme, SLICE("https"));
    else if (slice_strip_prefix_nocase(&text, "http://"))
        TEXT_COPY(advertised->scheme, SLICE("http"));
    slice_strip_suffix(&text, "/");
    if (authority_parse(text, &advertised->server) < 0 || advertised->server.port == 0)
        return FAIL_AT(node, error, "'%s' is not a host and port, like proxy.corp.example:3128",
                       node->text.data);
    return 0;
}

static int read_balancer(const struct yaml_node *node, void *target, struct error *error)
{
    struct balancer_ranges *balancers = target;

    if (balancers->count == BALANCERS_MAX)
        return FAIL_AT(node, error, "more than %d ranges", BALANCERS_MAX);
    return config_read_range(node, &balancers->all[balancers->count++], error);
}

int config_read_balancers(const struct yaml_node *node, void *target, struct error *error)
{
    return schema_read_list(node, read_balancer, target, error);
}

static int read_sandbox_count(const struct yaml_node *node, void *target, struct error *error)
{
    return schema_read_number(node, 0, SANDBOXES_MAX, target, error);
}

int config_read_quota(const struct yaml_node *node, void *target, struct error *error)
{
    static const struct schema_key keys[] = {
        {"sandboxes", read_sandbox_count, .offset = offsetof(struct quota, sandboxes)},
        {"snapshots", read_sandbox_count, .offset = offsetof(struct quota, snapshots)},
        {"volumes", read_sandbox_count, .offset = offsetof(struct quota, volumes)},
        {"memory", schema_read_size, .offset = offsetof(struct quota, memory)},
        {"disk", schema_read_size, .offset = offsetof(struct quota, disk)},
        {0},
    };

    return schema_read_map(node, keys, target, error);
}

int config_read_tenants(const struct yaml_node *node, void *target, struct error *error)
{
    static const struct schema_key keys[] = {
        {"ceiling", config_read_policy_reference, .offset = offsetof(struct tenant, ceiling)},
        {"limits", config_read_quota, .offset = offsetof(struct tenant, quota)},
        {0},
    };
    struct config *config = target;

    if (node->kind != NODE_MAP)
        return FAIL_AT(node, error, "expected tenants by name, such as 'acme: {ceiling: strict}'");
    for (const struct yaml_node *member = node->first; member; member = member->next) {
        if (config->tenants.count == TENANTS_MAX)
            return FAIL_AT(member->key, error, "more than %d tenants", TENANTS_MAX);

        struct tenant *tenant = &config->tenants.all[config->tenants.count++];
        tenant->quota =
            (struct quota){SANDBOXES_MAX, UINT32_MAX, UINT32_MAX, UINT64_MAX, UINT64_MAX};
        if (config_read_name(member->key, tenant->name, error) < 0 ||
            schema_read_map(member, keys, tenant, error) < 0)
            return -EINVAL;
    }
    return 0;
}

const struct tenant *config_find_tenant(const struct config *config, const char *name)
{
    /* Ignore case, so that "Acme" cannot bypass the ceiling of "acme". */
    for (uint32_t i = 0; i < config->tenants.count; i++)
        if (slice_is_nocase(slice_of(config->tenants.all[i].name), name))
            return &config->tenants.all[i];
    return NULL;
}

static int check_proxy_port(const struct config *config, struct error *error)
{
    const struct tls_files *tls = &config->proxy_tls;

    if (!tls->certificate[0] != !tls->key[0] || (tls->client_ca[0] && !tls->key[0]))
        return FAIL(error, -EINVAL, "tls.proxy needs both cert and key");
    if (!config->listen.proxy.port && (tls->key[0] || config->advertised.server.port ||
                                       config->balancers.count > 0 || config->token_key_file[0]))
        return FAIL(error, -EINVAL,
                    "tls.proxy, listen.advertise, listen.proxy_protocol and listen.token_key_file "
                    "have no use without listen.proxy");
    return 0;
}

int config_check_access(const struct config *config, struct error *error)
{
    if (!config->api_tls.certificate[0] != !config->api_tls.key[0])
        return FAIL(error, -EINVAL, "tls.api needs both cert and key");
    if (!config->ca_certificate[0] != !config->ca_key[0])
        return FAIL(error, -EINVAL, "tls.ca needs both cert and key");
    if (config->listen.api.port && !config->api_tls.key[0] &&
        !address_is_loopback(&config->listen.api.address))
        return FAIL(error, -EINVAL,
                    "listen.api beyond loopback would carry tokens in clear; add "
                    "tls: {api: {cert: FILE, key: FILE}}");
    if (config->listen.dns.port && !address_is_ipv4(&config->listen.dns.address))
        return FAIL(error, -EINVAL, "listen.dns takes an IPv4 address");
    if (config->sources.count > 0 && !config->listen.proxy.port && !config->listen.dns.port)
        return FAIL(error, -EINVAL, "sources have no use without listen.proxy or listen.dns");
    return check_proxy_port(config, error);
}
