/* From what a guest dialled and what its client showed, to a target and a decision. */
#pragma once

#include "proxyd/flow.h"

/* For a port on which clients show no name: the name that the address was given out for decides. */
struct decision route_by_address(struct flow *flow, struct authority *target);

/* For SNI or Host. `shown` is NULL if there was none. `path` is a request's, decoded, or empty. */
struct decision route_by_name(struct flow *flow, const struct authority *shown, struct slice path,
                              struct authority *target);

/* Whether the guest is using the gateway as an explicit proxy. */
bool route_is_explicit(const struct flow *flow);
