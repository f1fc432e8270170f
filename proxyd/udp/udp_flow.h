/*
 * Relays the UDP that a rule allows. A sandbox has a listener for each UDP port in its policy. The
 * datagrams between one guest port and one destination form a flow. A flow is evaluated, dialled
 * and recorded like a TCP connection, and closes after a period of silence.
 */
#pragma once

#include "proxyd/core/proxy.h"

/* `sockets` is in the order of the policy's UDP ports. Takes those that are not negative. */
void udp_listeners_open(struct proxy_sandbox *sandbox, int *sockets);
/* Starts or stops reading from the guest. Replies are sent in either case. */
void udp_listeners_set_active(struct proxy_sandbox *sandbox, bool is_active);
/* The flows stay open. */
void udp_listeners_close(struct proxy_sandbox *sandbox);

void udp_flows_close_all(struct proxy_sandbox *sandbox, enum reason reason);
/* Closes the flows that the current policy denies. */
void udp_flows_recheck(struct proxy_sandbox *sandbox);
/* Closes the flows that have been silent for too long. */
void udp_flows_sweep(struct proxy_sandbox *sandbox, uint64_t now_ms);
