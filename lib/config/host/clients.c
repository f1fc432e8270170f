#include "lib/config/host/clients.h"

#include <limits.h>

#include "lib/base/file.h"
#include "lib/package/client/client.h"

static struct registry *find_default(struct registries *registries, enum ecosystem ecosystem)
{
    return (struct registry *)registries_find(registries,
                                              slice_of(ecosystem_describe(ecosystem)->name));
}

/*
 * Adds the ecosystem's default registry, unless it exists. Credentials in the URL are dropped: they
 * belong to the host's user, and the gateway's own go under `auth` in the config.
 */
static void add_default(struct registries *registries, enum ecosystem ecosystem, struct slice url,
                        const char *found_in)
{
    struct slice scheme = {0}, rest = {0}, host;
    struct registry *registry = &registries->all[registries->count];
    char plain[2 * REGISTRY_URL_MAX];

    if (!slice_cut(url, ':', &scheme, &rest) || !slice_strip_prefix(&rest, "//"))
        return;
    host = rest;
    slice_cut(rest, '/', &host, NULL);
    if (slice_cut_last(host, '@', &host, NULL))
        rest = slice_skip(rest, host.size + 1);
    TEXT_FORMAT(plain, "%.*s://%.*s", SLICE_ARGS(scheme), SLICE_ARGS(rest));
    if (find_default(registries, ecosystem) || registries->count == ARRAY_SIZE(registries->all) ||
        registry_root_parse(slice_of(plain), &registry->roots[0], &(struct error){0}) < 0)
        return;
    registries->count++;
    registry->root_count = 1;
    registry->ecosystem = ecosystem;
    TEXT_COPY(registry->name, slice_of(ecosystem_describe(ecosystem)->name));
    TEXT_COPY(registry->found_in, slice_of(found_in));
}

static void read_settings(int root, const char *home, enum ecosystem ecosystem,
                          struct registries *registries)
{
    const struct package_client *client = package_client_for(ecosystem);

    for (struct slice rest = slice_of(client->settings_files), file;
         slice_next_word(&rest, &file) && !find_default(registries, ecosystem);) {
        CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(MIB), url = text;
        const bool is_personal = slice_strip_prefix(&file, "~");
        char path[PATH_MAX];
        TEXT_FORMAT(path, "%s%.*s", is_personal && home ? home : "", SLICE_ARGS(file));
        if ((is_personal && !home) || file_read(root, path + 1, &text) < 0)
            continue;
        client->find_registry_url(buffer_slice(&text), &url);
        add_default(registries, ecosystem, buffer_slice(&url), path);
    }
}

/*
 * Adds the public registry's hosts as aliases, because a guest's clients do not know the host's
 * mirror.
 */
static void add_public_aliases(struct registry *registry)
{
    const struct ecosystem_descriptor *descriptor = ecosystem_describe(registry->ecosystem);
    const bool is_public = slice_is(slice_of(descriptor->public_url), registry->roots[0].url);
    struct hostname name;

    for (struct slice rest = slice_of(descriptor->public_hosts), host;
         slice_next_word(&rest, &host);)
        if ((is_public || slice_is_nocase(slice_of(registry->name), descriptor->name)) &&
            hostname_parse(host, &name) == 0)
            registry_add_host(registry, &name);
    if (is_public && descriptor->public_sum_database && !registry->sum_database.url[0])
        ignore_result(registry_root_parse(slice_of(descriptor->public_sum_database),
                                          &registry->sum_database, &(struct error){0}));
}

void clients_complete_registries(int root, const char *home, struct registries *registries)
{
    for (enum ecosystem ecosystem = 0; ecosystem < ECOSYSTEM_COUNT; ecosystem++) {
        read_settings(root, home, ecosystem, registries);
        add_default(registries, ecosystem, slice_of(ecosystem_describe(ecosystem)->public_url),
                    "Postern's defaults");
    }
    for (size_t i = 0; i < registries->count; i++)
        add_public_aliases(&registries->all[i]);
}

void clients_add_guest_url(enum ecosystem ecosystem, struct slice url, const char *found_in,
                           struct registries *registries)
{
    struct registry *registry = find_default(registries, ecosystem);
    struct url parsed;

    if (!registry)
        add_default(registries, ecosystem, url, found_in);
    else if (url_parse(url, &parsed) == 0 && parsed.authority.name.length > 0)
        registry_add_host(registry, &parsed.authority.name);
}
