/*
 * The yard: a network namespace with no uplink, which holds the bridges, the firewall and every
 * sandbox's listeners. A bind mount keeps it, and so its sandboxes' links, while no gateway runs.
 */
#pragma once

#include "netsetup/yard/port.h"

enum {
    YARD_BRIDGE_PORTS = 1000, /* the kernel allows 1,023 */
    YARD_PENDING_DELETE_GROUP = 0x706f,
};

struct yard {
    int state_directory;
    int namespace, host_namespace;
    struct mnl_socket *route, *filter;
    struct mnl_socket *link_events;
    int wildcard_dns_socket; /* see open_wildcard_dns_socket() */
    uint32_t workers, gateway_address;
    uint32_t ruleset_generation; /* that our own commits add up to */
    uint32_t listener_counter;
    int bridges[SANDBOXES_MAX / YARD_BRIDGE_PORTS + 1]; /* 0 until set up */
    struct yard_port *admitted[SANDBOXES_MAX + 1];
};

/* False for a gateway that has no right to one, and serves only the config's `listen`. */
static inline bool yard_is_open(const struct yard *yard)
{
    return yard->route != NULL;
}

/* Finds or makes the yard. Its firewall saved admits nobody. */
MUST_CHECK int yard_open(struct yard *yard, int state_directory, const struct config *config,
                         struct error *error);
/* Lets the yard vanish with this process. */
void yard_unpin(struct yard *yard);

/* Runs `work` in a network namespace. Sockets that it makes stay there. */
MUST_CHECK int yard_run_in_namespace(const struct yard *yard, int namespace,
                                     int (*work)(void *context), void *context);
MUST_CHECK int yard_open_netlink(const struct yard *yard, int namespace, int protocol,
                                 unsigned groups, struct mnl_socket **socket);

/* The socket on which that dnsd hears of refused packets. */
MUST_CHECK int yard_open_nflog(const struct yard *yard, int namespace, uint32_t shard,
                               struct mnl_socket **socket);
/* One on which it can send frames, and receive none. */
MUST_CHECK int yard_open_packet_socket(const struct yard *yard);

/* Returns the index of the bridge for a slot, which is set up if need be. */
MUST_CHECK int yard_ensure_bridge(struct yard *yard, uint32_t slot);

MUST_CHECK int yard_change_firewall(struct yard *yard, struct yard_port *port, bool admit);

/* Returns 1 if something else had changed the firewall, which is now restored, and otherwise 0. */
MUST_CHECK int yard_repair_firewall(struct yard *yard);
