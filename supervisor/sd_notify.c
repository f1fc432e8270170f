#include "supervisor/sd_notify.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/process.h"
#include "lib/base/text.h"

enum {
    DISK_WATCH_MS = 250
};

/* A frozen disk holds the main thread up, and a watchdog that killed it would end every tunnel. */
static void *feed_watchdog_while_disk_waits(void *manager)
{
    for (;;) {
        usleep(DISK_WATCH_MS * 1000);
        if (process_is_waiting_for_disk(AT_FDCWD, "/proc/self/stat"))
            manager_tell(manager, "WATCHDOG=1");
    }
    return NULL;
}

void manager_watch_disk_waits(struct manager *manager)
{
    pthread_t thread;

    if (manager->has_watchdog &&
        pthread_create(&thread, NULL, feed_watchdog_while_disk_waits, manager) == 0)
        pthread_detach(thread);
}

void manager_open(struct manager *manager)
{
    const struct slice path = slice_of(getenv("NOTIFY_SOCKET"));
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    *manager = (struct manager){-1, getenv("WATCHDOG_USEC") != NULL};
    if (path.size > 0 && TEXT_COPY(address.sun_path, path)) {
        if (address.sun_path[0] == '@')
            address.sun_path[0] = '\0';
        manager->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (connect(manager->socket, (struct sockaddr *)&address,
                    (socklen_t)(offsetof(struct sockaddr_un, sun_path) + path.size)) < 0)
            fd_close(&manager->socket);
    }
    unsetenv("NOTIFY_SOCKET");
}

void manager_tell(const struct manager *manager, const char *state)
{
    if (manager->socket >= 0)
        send(manager->socket, state, strlen(state), MSG_NOSIGNAL);
}
