/* The files that make a guest trust the gateway's CA. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/error.h"

/* Adds them as frames. `trust` is the directory of lib/tls/trust.h. */
MUST_CHECK int furnish_trust(int trust, uint32_t generation, struct buffer *frames,
                             struct error *error);
