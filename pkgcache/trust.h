/* What the config grants to a host that a transfer is about to ask. `name` is a registry's,
 * TRUST_BUCKET, or empty for the source of advisories. */
#pragma once

#include "lib/ipc/message.h"

#define TRUST_BUCKET "the bucket" /* which no registry can be called */

/* Whether the operator named it, so that it may be private. */
bool trust_is_own(const struct config *config, const char *name, const struct authority *host);

enum reason trust_judge_address(const struct settings *settings, const char *name,
                                const struct authority *host, const struct address *address);

/* The value of Authorization, or an empty one. */
struct slice trust_credentials(const struct config *config, const char *name,
                               const struct url *url);
