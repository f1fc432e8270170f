#include "pkgcache/http/trust.h"

static bool is_root(const struct registry_root *root, const struct authority *host,
                    bool any_web_port)
{
    return root->url[0] && authority_same_host(host, &root->authority) &&
           (host->port == root->authority.port || (any_web_port && port_is_web(host->port)));
}

static bool is_configured(const struct config *config, const char *name,
                          const struct authority *host, bool any_web_port)
{
    const struct registry *registry = registries_find(&config->registries, slice_of(name));

    if (strcmp(name, TRUST_BUCKET) == 0)
        return authority_same_host(host, &config->bucket.server) &&
               host->port == config->bucket.server.port;
    if (!registry)
        return !name[0] && is_root(&config->advisories.server, host, any_web_port);
    if (registry->must_be_public)
        return false;
    for (size_t i = 0; i < registry->root_count; i++)
        if (is_root(&registry->roots[i], host, any_web_port))
            return true;
    for (size_t i = 0; i < registry->named_hosts; i++)
        if (hostname_equal(&registry->hosts[i], &host->name) && port_is_web(host->port))
            return true;
    return is_root(&registry->sum_database, host, any_web_port) ||
           is_root(&registry->sum_index, host, any_web_port);
}

bool trust_is_configured_host(const struct config *config, const char *name,
                              const struct authority *host)
{
    return is_configured(config, name, host, true);
}

enum reason trust_check_address(const struct settings *settings, const char *name,
                                const struct authority *host, const struct address *address)
{
    switch (address_filter_classify(&settings->address_filter, address)) {
    case ADDRESS_PUBLIC:
        return REASON_NONE;
    case ADDRESS_PRIVATE:
        return is_configured(&settings->config, name, host, true) ? REASON_NONE
                                                                  : REASON_PRIVATE_ADDRESS;
    default:
        return host->name.length == 0 && is_configured(&settings->config, name, host, false)
                   ? REASON_NONE
                   : REASON_SPECIAL_ADDRESS;
    }
}

bool trust_is_registry_origin(const struct config *config, const char *name, const struct url *url)
{
    const struct registry *registry = registries_find(&config->registries, slice_of(name));

    for (size_t i = 0; registry && i < registry->root_count; i++)
        if (is_root(&registry->roots[i], &url->authority, false) &&
            url->tls == slice_starts_with(slice_of(registry->roots[i].url), "https:"))
            return true;
    return false;
}

struct slice trust_credentials(const struct config *config, const char *name)
{
    struct slice lines = slice_of(config->registry_credentials), line, owner;

    while (slice_next(&lines, '\n', &line))
        if (slice_cut(line, ' ', &owner, &line) && slice_is(owner, name))
            return line;
    return SLICE("");
}
