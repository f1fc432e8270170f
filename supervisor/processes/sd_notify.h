/* Reports to the service manager with the sd_notify(3) protocol. Without one, it does nothing. */
#pragma once

#include <stdbool.h>

struct service_notifier {
    int socket;
    bool has_watchdog;
};

/* Removes NOTIFY_SOCKET from the environment, so that no child can speak for the service. */
void notifier_open(struct service_notifier *notifier);

void notifier_send(const struct service_notifier *notifier, const char *state);
void notifier_feed_watchdog(const struct service_notifier *notifier);

/*
 * Starts a thread that feeds the watchdog while the main thread waits for the disk. Call it after
 * signals have been blocked. The thread keeps the pointer.
 */
void notifier_start_disk_wait_thread(struct service_notifier *notifier);
