/* Decides which settings each process receives. The table is in recipients.c. */
#pragma once

#include "lib/ipc/message.h"

/* A recipient is an `enum role`, or the image builder, which has no role. */
enum {
    RECIPIENT_IMAGE_BUILDER = ROLE_COUNT,
    RECIPIENT_COUNT,
};

/*
 * Returns a sealed memfd that holds a `struct settings`, which the caller closes. Only the members
 * that the table lists for this recipient are copied. Every other byte is zero.
 */
MUST_CHECK int settings_seal_for(const struct settings *settings, unsigned recipient);
