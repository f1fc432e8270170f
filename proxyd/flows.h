/* Operations on all the flows of a sandbox: its client connections and its UDP flows. */
#pragma once

#include "proxyd/core/proxy.h"

/* Prepares the periodic sweep that enforces the timeouts of every flow. */
void flows_init_sweep(struct proxy *proxy);

void flows_close_all(struct proxy_sandbox *sandbox, enum reason reason);

/* Closes the flows that the sandbox's current policy denies. */
void flows_recheck(struct proxy_sandbox *sandbox);
