/*
 * Decides which addresses a transfer may dial, and which credentials it sends. In each function,
 * `name` is a registry's name, TRUST_BUCKET, or empty for the advisory server.
 */
#pragma once

#include "lib/ipc/message.h"

#define TRUST_BUCKET "the bucket" /* not a valid registry name */

/* Whether the config names this host for `name`. Such a host may have a private address. */
bool trust_is_configured_host(const struct config *config, const char *name,
                              const struct authority *host);

/* Returns REASON_NONE if the address may be dialled, and otherwise the reason for denying it. */
enum reason trust_check_address(const struct settings *settings, const char *name,
                                const struct authority *host, const struct address *address);

/* Whether the URL has the registry's own scheme, host and port, and so may get its credentials. */
bool trust_is_registry_origin(const struct config *config, const char *name, const struct url *url);

/* Returns the registry's value for the Authorization header, or an empty slice. */
struct slice trust_credentials(const struct config *config, const char *name);
