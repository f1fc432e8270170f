/*
 * The few rules that are in the workload's own namespace. They send DNS for a loopback resolver to
 * the interposer, and block a link that arrives later until the interposer has taken it.
 */
#pragma once

#include "netsetup/kernel/netlink.h"

/* Each takes sockets in the workload's namespace. */

/* Adds or deletes the routes that the rules need. */
MUST_CHECK int workload_routes_set(struct mnl_socket *route, bool present);
/* Both also delete the rules of release 0.1.0, which enforced its policy here. */
MUST_CHECK int workload_rules_write(struct mnl_socket *filter);
MUST_CHECK int workload_rules_remove(struct mnl_socket *filter);
bool workload_rules_exist(struct mnl_socket *filter);
