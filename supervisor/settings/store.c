#include "supervisor/settings/store.h"

#include <linux/rtnetlink.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/config/clients.h"
#include "lib/config/host.h"
#include "lib/ipc/keeper.h"
#include "lib/policy/library.h"
#include "supervisor/processes/children.h"

enum {
    LIBRARY_TICKS = 2 /* between two looks at the policies' files */
};

int settings_seal_for(const struct supervisor *supervisor, enum role role)
{
    struct settings *copy = malloc(sizeof(*copy));

    if (!copy)
        return -ENOMEM;
    *copy = supervisor->settings;
    if (role != ROLE_PKGCACHE) {
        memset(copy->config.registry_credentials, 0, sizeof(copy->config.registry_credentials));
        copy->config.bucket.keys = (struct bucket_keys){0};
    }
    if (role != ROLE_EXPORTER)
        memset(copy->config.exporter_secrets, 0, sizeof(copy->config.exporter_secrets));

    const int sealed = file_seal("settings", SLICE_OF_OBJECT(*copy));
    free(copy);
    return sealed;
}

static int publish(struct supervisor *supervisor)
{
    const struct config *config = &supervisor->settings.config;
    CLEANUP(fd_close) int plain = settings_seal_for(supervisor, ROLE_CONTROL);
    CLEANUP(fd_close)
    int whole = config->registry_credentials[0] || config->bucket.url[0]
                    ? settings_seal_for(supervisor, ROLE_PKGCACHE)
                    : fd_duplicate(plain);

    if (whole < 0 || plain < 0)
        return MIN(whole, plain);
    fd_close(&supervisor->sealed_settings);
    fd_close(&supervisor->sealed_credentials);
    supervisor->sealed_settings = fd_take(&plain);
    supervisor->sealed_credentials = fd_take(&whole);
    children_send_settings(supervisor);
    return 0;
}

/* Workers that did not know an address for the host's own would let guests reach it. */
static void publish_or_stop(struct supervisor *supervisor, int status)
{
    if (status == 0)
        status = publish(supervisor);
    if (status < 0) {
        log_line("cannot update the workers' settings: %s", strerror(-status));
        supervisor_stop(supervisor, EXIT_FAILURE);
    }
}

static void on_address_change(void *owner, unsigned ready)
{
    struct supervisor *supervisor = owner;
    struct guard *guard = &supervisor->settings.guard;
    struct host_addresses now;

    (void)ready;
    ignore_result(netlink_drain(supervisor->address_events, NULL, NULL));

    int status = guard_read_host(&guard->treated_as_public, &now);
    if (status == 0 && memcmp(&now, &guard->host, sizeof(now)) == 0)
        return;
    if (status == 0)
        guard->host = now;
    publish_or_stop(supervisor, status);
}

static bool learn_from_image(struct supervisor *supervisor)
{
    CLEANUP(buffer_free) struct buffer sources = BUFFER_UP_TO(64 * KIB), npm = sources;
    struct registries *registries = &supervisor->settings.config.registries;

    if (!registries_find(registries, SLICE("apt")) &&
        file_read(supervisor->images_directory, IMAGE_DEFAULT "/" IMAGE_APT_SOURCES, &sources) == 0)
        host_add_apt_sources(buffer_slice(&sources), "the default image", registries);
    if (file_read(supervisor->images_directory, IMAGE_DEFAULT "/" IMAGE_NPM_REGISTRY, &npm) == 0)
        clients_note_guests_url(ECOSYSTEM_NPM, slice_trim(buffer_slice(&npm)), "the default image",
                                registries);
    return buffer_size(&sources) + buffer_size(&npm) > 0;
}

void settings_learn_from_image(struct supervisor *supervisor)
{
    if (learn_from_image(supervisor))
        publish_or_stop(supervisor, 0);
}

/* The signature is taken first, so that a change while the files are read is seen next time. */
static int publish_library(struct supervisor *supervisor, struct error *error)
{
    CLEANUP(json_release) json_t *library = NULL;

    supervisor->library_signature =
        library_signature(&supervisor->settings.config, supervisor->lockfiles);
    if (library_read(&supervisor->settings.config, &library, error) < 0)
        return -EINVAL;
    json_release(&supervisor->lockfiles);
    supervisor->lockfiles = library_lockfiles(library);

    CLEANUP(free_pointer) char *text = json_dumps(library, JSON_COMPACT);
    int sealed = text ? file_seal("library", slice_of(text)) : -ENOMEM;
    if (sealed < 0)
        return FAIL_CAUSE(error, sealed, "cannot pass the policies on");
    fd_close(&supervisor->sealed_library);
    supervisor->sealed_library = sealed;
    channel_send_with(supervisor_control(supervisor), MESSAGE_LIBRARY, NULL, &sealed, 1);
    return 0;
}

static void publish_library_or_alert(struct supervisor *supervisor)
{
    struct error error;

    if (publish_library(supervisor, &error) < 0)
        supervisor_alert(supervisor, REASON_BAD_CONFIG, error.text);
}

/* Only once it has been steady for a while, since half a policy may allow more than the whole. */
void settings_watch_library(struct supervisor *supervisor)
{
    if (++supervisor->library_ticks % LIBRARY_TICKS != 0 && !supervisor->changing_signature)
        return;

    uint64_t signature = library_signature(&supervisor->settings.config, supervisor->lockfiles);
    bool is_steady = signature == supervisor->changing_signature;
    supervisor->changing_signature =
        signature == supervisor->library_signature || is_steady ? 0 : signature;
    if (is_steady && signature != supervisor->library_signature)
        publish_library_or_alert(supervisor);
}

#define FIXED(member)                                                                              \
    {                                                                                              \
        offsetof(struct config, member), sizeof(((struct config *)0)->member)                      \
    }

/* What processes and sockets were made with. Returns whether any of it differed. */
static bool keep_fixed_settings(const struct config *running, struct config *fresh)
{
    static const struct {
        size_t offset, size;
    } fixed[] = {
        FIXED(gateway_name), FIXED(workers),        FIXED(first_uid),   FIXED(dns),
        FIXED(guests),       FIXED(listen),         FIXED(extra_roots), FIXED(api_certificate),
        FIXED(api_key),      FIXED(ca_certificate), FIXED(ca_key),      FIXED(cache_size_max),
    };
    bool differs = false;

    for (size_t i = 0; i < ARRAY_SIZE(fixed); i++) {
        differs |= memcmp((char *)fresh + fixed[i].offset, (const char *)running + fixed[i].offset,
                          fixed[i].size) != 0;
        memcpy((char *)fresh + fixed[i].offset, (const char *)running + fixed[i].offset,
               fixed[i].size);
    }
    return differs;
}

void settings_reload(struct supervisor *supervisor)
{
    static struct config fresh;
    struct settings *settings = &supervisor->settings;
    struct error error;

    if (config_load(supervisor->config_path, &fresh, &error) < 0) {
        supervisor_alert(supervisor, REASON_BAD_CONFIG, error.text);
        return;
    }
    if (keep_fixed_settings(&settings->config, &fresh))
        log_line("some of the config's changes take effect only at the next start");
    settings->config = fresh;
    settings->guard.treated_as_public = fresh.public_ranges;
    learn_from_image(supervisor);
    publish_or_stop(supervisor, guard_read_host(&fresh.public_ranges, &settings->guard.host));
    publish_library_or_alert(supervisor);
    children_renew_exporter(supervisor);
    supervisor_record_event(supervisor, "reload");
}

int settings_start(struct supervisor *supervisor, struct error *error)
{
    struct guard *guard = &supervisor->settings.guard;
    int status = netlink_open(&supervisor->address_events, NETLINK_ROUTE,
                              RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR);

    guard->treated_as_public = supervisor->settings.config.public_ranges;
    supervisor->sealed_settings = supervisor->sealed_credentials = supervisor->sealed_library = -1;
    if (status == 0)
        status = guard_read_host(&guard->treated_as_public, &guard->host);
    if (status == 0)
        status = publish(supervisor);
    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot read the host's addresses");
    watch_init(&supervisor->address_watch, supervisor->loop,
               mnl_socket_get_fd(supervisor->address_events), on_address_change, supervisor);
    watch_want(&supervisor->address_watch, WATCH_READ);
    settings_learn_from_image(supervisor);
    return publish_library(supervisor, error);
}
