/*
 * TCP keepalives end at the gateway, whose kernel answers them. So proxyd does their two jobs
 * itself: a client's probes keep its connection from timing out here, and probes of proxyd's own
 * keep a quiet connection to an origin open in the NATs and load balancers on the way.
 */
#pragma once

#include "lib/config/config.h"

/* Zeroed at first. */
struct keepalive_watch {
    uint32_t checked_ms; /* the low bits of the clock; 0 before the first sweep */
    uint32_t segments;   /* received by then, or 0 if that is not known */
};

/* The time between two checks of a client, and between two probes of an origin. */
uint32_t keepalive_interval_ms(const struct config *config);

/*
 * Call it on each sweep. Returns true if the client has sent a probe since the last check. A
 * connection that is younger than the interval costs no system call.
 */
bool keepalive_was_probed(struct keepalive_watch *watch, int fd, uint64_t now_ms,
                          uint32_t interval_ms);

void keepalive_start_probing(int fd, uint32_t interval_ms);
