/* From the initramfs to a usable system. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/slice.h"

/* Loads the drivers, and returns the channel to the keeper. */
MUST_CHECK int boot_open_channel(struct error *error);

/* Takes the payload of FRAME_CONFIGURE. */
MUST_CHECK int boot_finish(struct slice settings, struct error *error);

/* Takes the payload of FRAME_APPEND. */
MUST_CHECK int boot_append(struct slice payload, struct error *error);
