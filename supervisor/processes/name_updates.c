#include "supervisor/processes/hosts_file.h"

#include <fcntl.h>

#include "lib/base/file.h"

static bool is_same_version(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

void hosts_file_poll(struct hosts_file *file, struct child_table *children)
{
    struct stat now;

    if (stat(HOSTS_FILE, &now) < 0)
        now = (struct stat){0};
    if (is_same_version(&now, &file->seen))
        return;
    file->seen = now;
    for (size_t i = 0; i < ARRAY_SIZE(children->all); i++) {
        struct child_process *child = &children->all[i];
        if (child->role != ROLE_DNSD || !channel_is_open(&child->channel))
            continue;

        /* Each gets its own descriptor, because reading moves its offset. */
        CLEANUP(fd_close) int fd = open(HOSTS_FILE, O_RDONLY | O_CLOEXEC);
        channel_send_with(&child->channel, MESSAGE_HOSTS_FILE, NULL, &fd, 1);
    }
}
