#include "lib/config/dns.h"

#include "lib/base/text.h"

enum {
    DNS_PORT = 53,
    NDOTS_DEFAULT = 1, /* these two are the C library's */
    NDOTS_MAX = 15,
};

static int read_upstream(const struct yaml_node *node, void *target, struct error *error)
{
    struct dns_upstreams *dns = target;
    struct authority server;

    if (authority_parse(slice_trim(node->text), &server) < 0 || server.name.length > 0)
        return FAIL_AT(node, error,
                       "'%s' is not an address; write it like 192.0.2.53 or "
                       "192.0.2.53:5353",
                       node->text.data);
    if (dns->count == ARRAY_SIZE(dns->servers))
        return FAIL_AT(node, error, "more than %d upstreams", DNS_UPSTREAMS_MAX);
    dns->is_configured = true;
    dns->servers[dns->count].address = server.address;
    dns->servers[dns->count++].port = server.port ? server.port : DNS_PORT;
    return 0;
}

int config_read_dns_upstreams(const struct yaml_node *node, void *target, struct error *error)
{
    return schema_read_list(node, read_upstream, target, error);
}

static int read_name(const struct yaml_node *node, struct slice text, struct hostname *name,
                     struct error *error)
{
    if (hostname_parse(text, name) < 0)
        return FAIL_AT(node, error, "'%s' is not a host name", node->text.data);
    return 0;
}

/* A domain covers all that is below it, so "*.corp.example" and ".corp.example" mean the same. */
int config_read_domain(const struct yaml_node *node, void *domain, struct error *error)
{
    struct slice text = slice_trim(node->text);

    if (!slice_strip_prefix(&text, "*."))
        slice_strip_prefix(&text, ".");
    return read_name(node, text, domain, error);
}

static int read_zones(const struct yaml_node *node, void *target, struct error *error)
{
    struct dns_settings *dns = target;

    if (node->kind != NODE_MAP)
        return FAIL_AT(node, error, "expected domains here, like {corp.example: [192.0.2.53]}");
    for (const struct yaml_node *member = node->first; member; member = member->next) {
        if (dns->zone_count == ARRAY_SIZE(dns->zones))
            return FAIL_AT(member->key, error, "more than %d zones", DNS_ZONES_MAX);

        struct dns_zone *zone = &dns->zones[dns->zone_count++];
        if (config_read_domain(member->key, &zone->domain, error) < 0 ||
            (member->kind != NODE_EMPTY &&
             config_read_dns_upstreams(member, &zone->upstreams, error) < 0))
            return -EINVAL;
        if (zone->upstreams.count == 0)
            return FAIL_AT(member->key, error, "the zone needs a resolver's address");
    }
    return 0;
}

struct host_reading {
    struct dns_settings *dns;
    struct hostname name;
};

static int read_host_address(const struct yaml_node *node, void *target, struct error *error)
{
    const struct host_reading *reading = target;
    struct dns_settings *dns = reading->dns;

    if (dns->host_count == ARRAY_SIZE(dns->hosts))
        return FAIL_AT(node, error, "more than %d addresses; put the rest in /etc/hosts",
                       DNS_HOSTS_MAX);
    if (address_parse(slice_trim(node->text), &dns->hosts[dns->host_count].address) < 0)
        return FAIL_AT(node, error, "expected an address here, such as 192.0.2.7");
    dns->hosts[dns->host_count++].name = reading->name;
    return 0;
}

static int read_hosts(const struct yaml_node *node, void *target, struct error *error)
{
    struct host_reading reading = {.dns = target};

    if (node->kind != NODE_MAP)
        return FAIL_AT(node, error, "expected names here, like {wiki.corp.example: 192.0.2.7}");
    for (const struct yaml_node *member = node->first; member; member = member->next)
        if (read_name(member->key, slice_trim(member->key->text), &reading.name, error) < 0 ||
            schema_read_list(member, read_host_address, &reading, error) < 0)
            return -EINVAL;
    return 0;
}

static int read_search_domain(const struct yaml_node *node, void *target, struct error *error)
{
    struct dns_search *search = target;

    if (search->count == ARRAY_SIZE(search->domains))
        return FAIL_AT(node, error, "more than %d domains", DNS_SEARCH_MAX);
    return config_read_domain(node, &search->domains[search->count++], error);
}

static int read_search(const struct yaml_node *node, void *target, struct error *error)
{
    ((struct dns_search *)target)->is_configured = true;
    return schema_read_list(node, read_search_domain, target, error);
}

const struct schema_key config_dns_keys[] = {
    {"upstreams", config_read_dns_upstreams, .offset = offsetof(struct dns_settings, upstreams)},
    {"zones", .read = read_zones},
    {"hosts", .read = read_hosts},
    {"search", read_search, .offset = offsetof(struct dns_settings, search)},
    {0},
};

/* A router may announce itself with a link-local address, as in fe80::1%eth0. */
static void add_resolver(struct slice word, struct dns_upstreams *upstreams)
{
    struct dns_upstream server = {.port = DNS_PORT};
    struct slice interface = {0};

    slice_cut(word, '%', &word, &interface);
    if (upstreams->count < ARRAY_SIZE(upstreams->servers) &&
        address_parse(word, &server.address) == 0 && TEXT_COPY(server.interface, interface))
        upstreams->servers[upstreams->count++] = server;
}

/* The last `search` or `domain` line wins. */
static void set_search_list(struct slice line, struct dns_search *search)
{
    struct slice word;

    search->count = 0;
    while (search->count < ARRAY_SIZE(search->domains) && slice_next_word(&line, &word))
        search->count += hostname_parse(word, &search->domains[search->count]) == 0;
}

static void read_options(struct slice line, struct dns_search *search)
{
    struct slice word;
    uint64_t ndots;

    while (slice_next_word(&line, &word))
        if (slice_strip_prefix(&word, "ndots:") &&
            slice_to_number(word, 10, UINT32_MAX, &ndots) == 0)
            search->ndots = (uint32_t)MIN(ndots, (uint64_t)NDOTS_MAX);
}

void config_add_resolv_conf(struct slice text, struct dns_settings *dns)
{
    struct slice line, keyword, word;

    if (!dns->upstreams.is_configured)
        memset(&dns->upstreams, 0, sizeof(dns->upstreams));
    if (!dns->search.is_configured)
        memset(&dns->search, 0, sizeof(dns->search));
    dns->search.ndots = NDOTS_DEFAULT;
    while (slice_next(&text, '\n', &line)) {
        slice_cut(line, '#', &line, NULL);
        if (!slice_next_word(&line, &keyword))
            continue;
        if (slice_is(keyword, "nameserver") && !dns->upstreams.is_configured &&
            slice_next_word(&line, &word))
            add_resolver(word, &dns->upstreams);
        else if (slice_is_among(keyword, "search domain") && !dns->search.is_configured)
            set_search_list(line, &dns->search);
        else if (slice_is(keyword, "options") && !dns->search.is_configured)
            read_options(line, &dns->search);
    }
    if (dns->upstreams.count == 0) /* the C library's default */
        add_resolver(SLICE("127.0.0.1"), &dns->upstreams);
}
