#include "supervisor/settings/store.h"

#include <fcntl.h>
#include <linux/rtnetlink.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/config/dns.h"
#include "lib/config/host/load.h"
#include "lib/config/registries.h"
#include "netsetup/kernel/netlink.h"

#define RESOLV_CONF "/etc/resolv.conf"

static int seal_copies(struct settings_store *store)
{
    for (unsigned recipient = 0; recipient < RECIPIENT_COUNT; recipient++) {
        if (recipient == ROLE_SUPERVISOR)
            continue;

        const int sealed = settings_seal_for(&store->current, recipient);
        if (sealed < 0)
            return sealed;
        fd_close(&store->sealed[recipient]);
        store->sealed[recipient] = sealed;
    }
    return 0;
}

/* `status` is the result of updating `current`. */
static void report_change(struct settings_store *store, int status)
{
    store->on_change(store->owner, status < 0 ? status : seal_copies(store));
}

static void on_address_change(void *owner, unsigned ready)
{
    struct settings_store *store = owner;
    struct address_filter *filter = &store->current.address_filter;
    struct host_addresses now;

    (void)ready;
    ignore_result(netlink_drain(store->address_events, NULL, NULL));
    store->addresses_have_changed = true;

    int status = address_filter_read_host(&filter->treated_as_public, &now);
    if (status == 0 && memcmp(&now, &filter->host, sizeof(now)) == 0)
        return;
    if (status == 0)
        filter->host = now;
    report_change(store, status);
}

/* Rebuilds the address filter from the config's public ranges and the host's addresses. */
static int update_address_filter(struct settings *settings)
{
    settings->address_filter.treated_as_public = settings->config.public_ranges;
    return address_filter_read_host(&settings->address_filter.treated_as_public,
                                    &settings->address_filter.host);
}

void settings_read_images(struct settings_store *store)
{
    config_add_image_registries(store->images_directory, &store->current.config);
    report_change(store, 0);
}

void settings_follow_credentials(struct settings_store *store)
{
    struct config *config = &store->current.config;
    bool has_changed = false;
    struct error error;

    for (size_t i = 0; i < config->registries.count; i++) {
        const char *path = config->registry_auth[i].file;
        if (!path[0] || !file_has_changed(path, &store->credential_files[i]))
            continue;

        const int status = config_reread_credential(config, i, &error);
        if (status < 0)
            log_line("%s; the registry '%s' keeps its credential", error.text,
                     config->registries.all[i].name);
        has_changed |= status > 0;
    }
    if (has_changed)
        report_change(store, 0);
}

void settings_follow_resolv_conf(struct settings_store *store)
{
    static struct dns_settings before; /* too large for the stack */
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(MIB);
    struct dns_settings *dns = &store->current.config.dns;

    if (!file_has_changed(RESOLV_CONF, &store->resolv_conf))
        return;
    memcpy(&before, dns, sizeof(before));
    ignore_result(file_read(AT_FDCWD, RESOLV_CONF, &text));
    config_add_resolv_conf(buffer_slice(&text), dns);
    if (!slice_equal(SLICE_OF_OBJECT(before), SLICE_OF_OBJECT(*dns)))
        report_change(store, 0);
}

/* Returns whether `pem` has changed. A certificate and its key are not always renewed together. */
static bool follow_tls_files(const struct tls_files *files, const char *name,
                             struct tls_file_states *seen, struct server_pem *pem)
{
    static struct server_pem renewed; /* too large for the stack */
    struct error error;

    if (!files->key[0])
        return false;

    bool has_changed = file_has_changed(files->certificate, &seen->certificate);
    has_changed |= file_has_changed(files->key, &seen->key);
    has_changed |= file_has_changed(files->client_ca, &seen->client_ca);
    if (!has_changed)
        return false;
    if (key_files_read_tls(files, name, &renewed, &error) < 0) {
        log_line("%s; the port keeps its earlier certificates", error.text);
        return false;
    }
    has_changed = !slice_equal(SLICE_OF_OBJECT(renewed), SLICE_OF_OBJECT(*pem));
    *pem = renewed;
    return has_changed;
}

void settings_follow_certificates(struct settings_store *store)
{
    struct settings *current = &store->current;
    bool has_changed = follow_tls_files(&current->config.api_tls, "tls.api", &store->api_files,
                                        &current->keys.api);

    has_changed |= follow_tls_files(&current->config.proxy_tls, "tls.proxy", &store->proxy_files,
                                    &current->keys.proxy);
    if (has_changed)
        report_change(store, 0);
}

/* Users write the files that this depends on, so a failure stops neither a start nor a reload. */
static void add_registries(struct settings_store *store, struct config *config)
{
    struct error error;

    if (config_discover_clients(&store->clients, &error) < 0)
        log_line("%s", error.text);
    config_add_registries(&store->clients, store->images_directory, config);
}

int settings_reload(struct settings_store *store, struct buffer *waiting, struct error *error)
{
    static struct settings reloaded; /* too large for the stack */
    int status = config_load(store->config_path, &reloaded.config, error);

    if (status == 0)
        status = key_files_read(&reloaded.config, &reloaded.keys, error);
    if (status < 0)
        return status;
    add_registries(store, &reloaded.config);
    settings_keep_fixed(&store->current, &store->fixed_files, &reloaded, waiting);
    store->current.config = reloaded.config;
    store->current.keys = reloaded.keys;
    report_change(store, update_address_filter(&store->current));
    return 0;
}

int settings_load(struct settings_store *store, const char *config_path, struct error *error)
{
    store->config_path = config_path;
    for (size_t i = 0; i < ARRAY_SIZE(store->sealed); i++)
        store->sealed[i] = -1;
    return config_load(config_path, &store->current.config, error);
}

int settings_load_keys(struct settings_store *store, struct error *error)
{
    store->fixed_files = fixed_files_digest(&store->current.config);
    return key_files_read(&store->current.config, &store->current.keys, error);
}

int settings_start(struct settings_store *store, struct event_base *loop,
                   const struct state_directory *state, struct error *error)
{
    store->images_directory = state->images;
    TEXT_COPY(store->current.state_directory, slice_of(state->path));
    add_registries(store, &store->current.config);

    /* Subscribe before reading the addresses, so that no change is missed. */
    int status = netlink_open(&store->address_events, NETLINK_ROUTE,
                              RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR);
    if (status == 0)
        status = update_address_filter(&store->current);
    if (status == 0)
        status = seal_copies(store);
    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot read the host's addresses");
    watch_init(&store->address_watch, loop, mnl_socket_get_fd(store->address_events),
               on_address_change, store);
    watch_want(&store->address_watch, WATCH_READ);
    return 0;
}
