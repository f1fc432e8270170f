/*
 * The one way to an origin. It judges the flow's target itself, resolves the name, passes each
 * address through the guard, records the contact, and connects to an address that it checked,
 * racing them as Happy Eyeballs (RFC 8305) does.
 */
#pragma once

#include "proxyd/flow.h"

/* With REASON_NONE the flow's origin is open, and wants a handler. Any failure is in the log. */
typedef void dial_handler(void *owner, enum reason failure);

/* The handler may be called before this returns. */
void dial_start(struct flow *flow, dial_handler *handler, void *owner);
void dial_cancel(struct flow *flow);

/* Whether the present policy allows the origin that the flow has, or is dialling. */
bool dial_is_still_allowed(const struct flow *flow);
