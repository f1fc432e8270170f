#include "supervisor/processes/sd_notify.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/confine/process.h"

enum {
    DISK_WATCH_MS = 250
};

/* A frozen disk blocks the main thread. If the watchdog killed it, every tunnel would end. */
static void *feed_watchdog_while_disk_waits(void *notifier)
{
    for (;;) {
        usleep(DISK_WATCH_MS * 1000);
        if (process_is_waiting_for_disk(AT_FDCWD, "/proc/self/stat"))
            notifier_feed_watchdog(notifier);
    }
    return NULL;
}

void notifier_start_disk_wait_thread(struct service_notifier *notifier)
{
    pthread_t thread;

    if (notifier->has_watchdog &&
        pthread_create(&thread, NULL, feed_watchdog_while_disk_waits, notifier) == 0)
        pthread_detach(thread);
}

void notifier_open(struct service_notifier *notifier)
{
    const struct slice path = slice_of(getenv("NOTIFY_SOCKET"));
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    *notifier = (struct service_notifier){-1, getenv("WATCHDOG_USEC") != NULL};
    if (path.size > 0 && TEXT_COPY(address.sun_path, path)) {
        if (address.sun_path[0] == '@')
            address.sun_path[0] = '\0';
        notifier->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (connect(notifier->socket, (struct sockaddr *)&address,
                    (socklen_t)(offsetof(struct sockaddr_un, sun_path) + path.size)) < 0)
            fd_close(&notifier->socket);
    }
    unsetenv("NOTIFY_SOCKET");
}

void notifier_send(const struct service_notifier *notifier, const char *state)
{
    if (notifier->socket >= 0)
        send(notifier->socket, state, strlen(state), MSG_NOSIGNAL);
}

void notifier_feed_watchdog(const struct service_notifier *notifier)
{
    if (notifier->has_watchdog)
        notifier_send(notifier, "WATCHDOG=1");
}
