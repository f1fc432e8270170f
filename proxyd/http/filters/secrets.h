/* What other filters need to know about secret injection. */
#pragma once

#include "proxyd/http/filters/filter.h"

/*
 * The secrets that may go into this request, as a bit for each secret of the policy. They go only
 * over TLS that proxyd has verified, and never in a request whose purpose is an echo.
 */
uint16_t secrets_usable_in(const struct filter_request *request);
