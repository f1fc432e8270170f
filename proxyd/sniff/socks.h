/*
 * The request and the reply of a SOCKS5 client that has authenticated. Only CONNECT is supported.
 */
#pragma once

#include "proxyd/core/downstream.h"

/*
 * Takes the request from the client's `pending` bytes, sets the client's target, and evaluates the
 * policy. A malformed request is a denial. Fails with -EAGAIN until the request is complete.
 */
MUST_CHECK int socks_take_request(struct downstream *client, struct decision *decision);

/* Replies with success if `reason` is REASON_NONE, and otherwise with the nearest SOCKS code. */
MUST_CHECK int socks_send_reply(struct downstream *client, enum reason reason);
