/*
 * Runs `postern serve --take-over` as a child, and restarts it when it fails.
 *
 * During a roll two pods share a node, and the old pod's gateway exits once the new one has taken
 * over. The old pod must then stand by: a restart would take the node back.
 */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

struct gateway_process {
    const char *state_directory;
    enum {
        GATEWAY_DOWN,
        GATEWAY_STARTING,
        GATEWAY_SERVING,
        GATEWAY_REPLACED,
    } phase;
    pid_t pid;         /* 0 while there is no child */
    int notifications; /* the child's NOTIFY_SOCKET */
    uint64_t next_start_ms;
};

/* `directory` is private to the pod, and gets the socket for the child's notifications. */
MUST_CHECK int gateway_process_init(struct gateway_process *gateway, const char *state_directory,
                                    const char *directory, struct error *error);

/* Brings `phase` up to date, and starts the child if it is down. Does not block. */
void gateway_process_poll(struct gateway_process *gateway);

/* Returns when the child has exited, which takes as long as its connections take to drain. */
void gateway_process_stop(struct gateway_process *gateway);
