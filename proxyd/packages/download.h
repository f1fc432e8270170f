/* Answers a request for a registry's file with what pkgcache hands back. */
#pragma once

#include "lib/http/exchange.h"
#include "proxyd/connection.h"

/* `path` is decoded. pkgcache gets that and a few wishes that are read from the fields. */
void package_serve(struct flow *flow, struct exchange *exchange, const struct authority *target,
                   const struct decision *decision, const char *path);

/* Takes every message whose sender is pkgcache. */
void package_handle(struct proxy *proxy, struct message *message);

/* True for an exchange that is not one of these. */
bool package_is_still_allowed(const struct exchange *exchange);
