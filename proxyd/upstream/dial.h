/*
 * The one way to an origin. It judges the flow's target itself, waits for any approval, resolves
 * the name, passes each address through the guard, records the contact, and connects to an address
 * that it checked, racing them as Happy Eyeballs (RFC 8305) does.
 *
 * With an upstream proxy it is the proxy's addresses that are raced, and the proxy is given the
 * name. The name is still checked here if it resolves at once, which on some hosts no outside name
 * does.
 */
#pragma once

#include "proxyd/connection.h"

/* With REASON_NONE the flow's origin is open, and wants a handler. Any failure is in the log. */
typedef void dial_handler(void *owner, enum reason failure);

/* `by_proxy` is the path to take if there is a proxy. The handler may be called before this
 * returns. */
void dial_start(struct flow *flow, enum path by_proxy, dial_handler *handler, void *owner);
void dial_cancel(struct flow *flow);

/* Whether the present policy allows the origin that the flow has, or is dialling. */
bool dial_is_still_allowed(const struct flow *flow);
