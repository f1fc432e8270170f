/*
 * Serves http://postern.internal/, where a sandbox can read its own rules, its recent denials, the
 * CA and the placeholders of its secrets.
 */
#pragma once

#include "lib/http/exchange.h"
#include "proxyd/core/proxy.h"

/* Sends the whole response before it returns. */
void info_endpoint_serve(const struct proxy_sandbox *sandbox, struct exchange *exchange);
