/* Whether there is room for a new sandbox, and what to do about it if there is not. */
#pragma once

#include "control/api/server/call.h"

/* If there is not, the call has been failed, naming any sandboxes that are kept for their work. */
bool capacity_has_room(struct api_call *call, const struct sandbox_spec *spec);

/*
 * A sandbox that only lingers (see work_is_evictable()), and that has the name, a volume or the
 * room that the call's new sandbox needs. NULL if there is none.
 */
struct sandbox *capacity_find_evictable(const struct api_call *call,
                                        const struct sandbox_spec *spec);
