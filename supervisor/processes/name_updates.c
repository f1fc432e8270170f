#include "supervisor/processes/name_updates.h"

#include <fcntl.h>

#include "lib/base/file.h"

void name_updates_poll(struct name_updates *updates, struct settings_store *settings,
                       struct child_table *children)
{
    const bool hosts_have_changed = file_has_changed(HOSTS_FILE, &updates->hosts_file);

    settings_follow_resolv_conf(settings);
    for (size_t i = 0; i < ARRAY_SIZE(children->all); i++) {
        struct child_process *child = &children->all[i];
        if (child->role != ROLE_DNSD || !channel_is_open(&child->channel))
            continue;
        if (settings->addresses_have_changed)
            channel_send(&child->channel, MESSAGE_NETWORK_CHANGED, NULL);
        if (!hosts_have_changed)
            continue;

        /* Each gets its own descriptor, because reading moves its offset. */
        CLEANUP(fd_close) int fd = open(HOSTS_FILE, O_RDONLY | O_CLOEXEC);
        channel_send_with(&child->channel, MESSAGE_HOSTS_FILE, NULL, &fd, 1);
    }
    settings->addresses_have_changed = false;
}
