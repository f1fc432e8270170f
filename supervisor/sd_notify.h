/* What a service manager is told, by the protocol of sd_notify(3). With none, nothing happens. */
#pragma once

#include <stdbool.h>

struct manager {
    int socket;
    bool has_watchdog;
};

/* Takes NOTIFY_SOCKET out of the environment, so that no child speaks for the service. */
void manager_open(struct manager *manager);

void manager_tell(const struct manager *manager, const char *state);

/* Starts a thread, so call it once signals are blocked. The manager must not move after that. */
void manager_watch_disk_waits(struct manager *manager);
