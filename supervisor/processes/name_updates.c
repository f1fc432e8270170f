#include "supervisor/processes/name_updates.h"

#include <fcntl.h>

#include "lib/base/file.h"

static bool is_running_dnsd(const struct child_process *child)
{
    return child->role == ROLE_DNSD && channel_is_open(&child->channel);
}

void name_updates_send_hosts(struct child_table *children)
{
    for (size_t i = 0; i < ARRAY_SIZE(children->all); i++) {
        if (!is_running_dnsd(&children->all[i]))
            continue;

        /* Each gets its own descriptor, because reading moves its offset. */
        CLEANUP(fd_close) int fd = open(HOSTS_FILE, O_RDONLY | O_CLOEXEC);
        channel_send_with(&children->all[i].channel, MESSAGE_HOSTS_FILE, NULL, &fd, 1);
    }
}

void name_updates_poll(struct name_updates *updates, struct settings_store *settings,
                       struct child_table *children)
{
    settings_follow_resolv_conf(settings);
    for (size_t i = 0; settings->addresses_have_changed && i < ARRAY_SIZE(children->all); i++)
        if (is_running_dnsd(&children->all[i]))
            channel_send(&children->all[i].channel, MESSAGE_NETWORK_CHANGED, NULL);
    settings->addresses_have_changed = false;
    if (file_has_changed(HOSTS_FILE, &updates->hosts_file))
        name_updates_send_hosts(children);
}
