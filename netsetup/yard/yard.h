/*
 * The yard: a network namespace with no uplink, which holds the bridges, the firewall and every
 * sandbox's listeners. A bind mount keeps the yard and its links alive while no gateway runs.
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
    uint32_t ruleset_generation; /* the value expected if only the supervisor has made commits */
    bool is_inherited;           /* see yard_inherit() */
    uint32_t listener_counter;
    int bridges[SANDBOXES_MAX / YARD_BRIDGE_PORTS + 1]; /* interface indexes; 0 until set up */
    struct yard_port *admitted[SANDBOXES_MAX + 1];
};

/* False if the gateway may not create namespaces, and serves only the config's `listen`. */
static inline bool yard_is_open(const struct yard *yard)
{
    return yard->route != NULL;
}

/* Opens the existing yard, or creates one. Its firewall then admits no sandbox. */
MUST_CHECK int yard_open(struct yard *yard, int state_directory, const struct config *config,
                         struct error *error);

/*
 * Opens the yard of a running gateway, and takes `namespace`. The firewall stays as it is until
 * yard_take_firewall(): yard_change_firewall() only notes which ports it is to admit.
 */
MUST_CHECK int yard_inherit(struct yard *yard, int state_directory, int namespace,
                            const struct config *config, struct error *error);
/* Describes the rules that this supervisor has written, for the one that takes over. */
struct firewall_message yard_describe_firewall(const struct yard *yard);
/* Writes the rules, unless they equal `inherited`. A rewrite forgets the MACs that were learned. */
MUST_CHECK int yard_take_firewall(struct yard *yard, const struct firewall_message *inherited);

/* Removes the bind mount, so that the yard disappears when this process exits. */
void yard_unpin(struct yard *yard);

/*
 * Runs `work` in a network namespace, and returns its result. Its sockets stay in that namespace.
 */
MUST_CHECK int yard_run_in_namespace(const struct yard *yard, int namespace,
                                     int (*work)(void *context), void *context);
MUST_CHECK int yard_open_netlink(const struct yard *yard, int namespace, int protocol,
                                 unsigned groups, struct mnl_socket **socket);

/* Opens the nflog socket on which the dnsd for `shard` receives refused packets. */
MUST_CHECK int yard_open_nflog(const struct yard *yard, int namespace, uint32_t shard,
                               struct mnl_socket **socket);
/* Returns a packet socket in the yard that can send frames, and receives none. */
MUST_CHECK int yard_open_packet_socket(const struct yard *yard);

struct interface_name yard_bridge_name(uint32_t slot);

/* Returns the index of the bridge for a sandbox's slot, and sets the bridge up if necessary. */
MUST_CHECK int yard_ensure_bridge(struct yard *yard, uint32_t slot);

/* Admits or removes a port. The yard keeps a pointer to an admitted port, to restore its rules. */
MUST_CHECK int yard_change_firewall(struct yard *yard, struct yard_port *port, bool admit);

/* Restores the firewall if another program has changed it. Returns 1 if so, and otherwise 0. */
MUST_CHECK int yard_repair_firewall(struct yard *yard);

/* Undoes what a kernel module that was loaded later has changed in the yard. */
MUST_CHECK int yard_repair_settings(const struct yard *yard);
