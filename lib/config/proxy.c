#include "lib/config/proxy.h"

#include <fcntl.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/config/values.h"

/* Errors do not quote the URL, which may contain a password. */
static int read_url(const struct yaml_node *node, void *target, struct error *error)
{
    struct upstream_proxy *proxy = target;
    struct slice rest = slice_trim(node->text), credentials;

    if (!slice_strip_prefix_nocase(&rest, "http://") && slice_contains(rest, "://"))
        return FAIL_AT(node, error, "the upstream proxy must be an http:// one");
    slice_strip_suffix(&rest, "/");
    if (slice_cut_last(rest, '@', &credentials, &rest) &&
        (url_decode(credentials, proxy->credentials, sizeof(proxy->credentials)) < 0 ||
         !strchr(proxy->credentials, ':')))
        return FAIL_AT(node, error,
                       "write the proxy's credentials as USER:PASSWORD@, with %%25 for a '%%'");
    if (authority_parse(rest, &proxy->server) < 0)
        return FAIL_AT(node, error, "this is not a URL like http://proxy.corp.example:3128");
    if (slice_is(hostname_slice(&proxy->server.name), "localhost"))
        proxy->server = (struct authority){.address = address_from_ipv4(IPV4(127, 0, 0, 1)),
                                           .port = proxy->server.port};
    proxy->server.port = proxy->server.port ? proxy->server.port : 80;
    return 0;
}

static int read_credentials_file(const struct yaml_node *node, void *target, struct error *error)
{
    struct upstream_proxy *proxy = target;
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(64 * KIB);
    char path[CONFIG_PATH_MAX];

    if (config_read_file_path(node, path, error) < 0)
        return -EINVAL;

    int status = file_read(AT_FDCWD, path, &text);
    if (status < 0)
        return FAIL_AT(node, error, "cannot read %s: %s", path, strerror(-status));
    if (!TEXT_COPY(proxy->credentials, slice_trim(buffer_slice(&text))) ||
        !strchr(proxy->credentials, ':'))
        return FAIL_AT(node, error, "%s must hold one line, USER:PASSWORD", path);
    return 0;
}

static int read_exception(const struct yaml_node *node, void *target, struct error *error)
{
    struct upstream_proxy *proxy = target;

    for (struct slice rest = node->text, item; slice_next(&rest, ',', &item);) {
        if (proxy->exception_count == PROXY_EXCEPTIONS_MAX)
            return FAIL_AT(node, error, "more than %d exceptions", PROXY_EXCEPTIONS_MAX);

        struct proxy_exception *exception = &proxy->exceptions[proxy->exception_count++];
        struct slice name = item = slice_trim(item);
        slice_strip_prefix(&name, "*");
        slice_strip_prefix(&name, ".");
        if (ip_range_parse(item, &exception->range) < 0 &&
            hostname_parse(name, &exception->suffix) < 0)
            return FAIL_AT(node, error, "'%.*s' is not a domain or an address range",
                           SLICE_ARGS(item));
    }
    return 0;
}

static int read_exceptions(const struct yaml_node *node, void *proxy, struct error *error)
{
    return schema_read_list(node, read_exception, proxy, error);
}

int config_read_upstream_proxy(const struct yaml_node *node, void *target, struct error *error)
{
    static const struct schema_key keys[] = {
        {"url", .read = read_url},
        {"credentials_file", .read = read_credentials_file},
        {"except", .read = read_exceptions},
        {0},
    };
    const struct upstream_proxy *proxy = target;

    if (node->kind != NODE_MAP)
        return read_url(node, target, error);
    if (schema_read_map(node, keys, target, error) < 0)
        return -EINVAL;
    return proxy->server.port ? 0 : FAIL_AT(node, error, "the upstream proxy needs a url");
}

static bool exception_matches(const struct proxy_exception *exception,
                              const struct authority *target)
{
    struct slice rest = hostname_slice(&target->name);

    if (exception->suffix.length == 0)
        return rest.size == 0 && ip_range_contains(&exception->range, &target->address);
    return slice_strip_suffix(&rest, exception->suffix.text) &&
           (rest.size == 0 || slice_ends_with(rest, "."));
}

bool config_uses_proxy(const struct config *config, const struct authority *target)
{
    const struct upstream_proxy *proxy = &config->upstream_proxy;

    for (uint32_t i = 0; i < proxy->exception_count; i++)
        if (exception_matches(&proxy->exceptions[i], target))
            return false;
    return proxy->server.port != 0 && !config_is_cluster_name(config, &target->name);
}
