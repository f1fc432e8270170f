#include "supervisor/settings.h"

#include <linux/rtnetlink.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/config/host.h"
#include "lib/ipc/keeper.h"
#include "supervisor/children.h"

static int publish(struct supervisor *supervisor)
{
    int sealed = file_seal("settings", SLICE_OF_OBJECT(supervisor->settings));
    if (sealed < 0)
        return sealed;

    fd_close(&supervisor->sealed_settings);
    supervisor->sealed_settings = sealed;
    children_tell_all(supervisor, MESSAGE_SETTINGS, sealed);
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

void settings_learn_from_image(struct supervisor *supervisor)
{
    CLEANUP(buffer_free) struct buffer sources = BUFFER_UP_TO(64 * KIB);
    struct registries *registries = &supervisor->settings.config.registries;

    if (registries_find(registries, "apt") ||
        file_read(supervisor->images_directory, IMAGE_DEFAULT "/" IMAGE_APT_SOURCES, &sources) < 0)
        return;
    host_add_apt_sources(buffer_slice(&sources), "the default image", registries);
    publish_or_stop(supervisor, 0);
}

int settings_start(struct supervisor *supervisor, struct error *error)
{
    struct guard *guard = &supervisor->settings.guard;
    int status = netlink_open(&supervisor->address_events, NETLINK_ROUTE,
                              RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR);

    guard->treated_as_public = supervisor->settings.config.public_ranges;
    supervisor->sealed_settings = -1;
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
    return 0;
}
