/* /v1/policies, and /v1/sandboxes/{id}/policy. */
#pragma once

#include "control/api/server/call.h"

void policies_list(struct api_call *call);
void policies_get_named(struct api_call *call);

void policies_get_own(struct api_call *call);
void policies_replace(struct api_call *call);
void policies_change(struct api_call *call);

/* True once `call->policy` is the caller's source, compiled and fit for use. Else the call has
 * failed, or waits. */
bool policies_obtain(struct api_call *call, json_t *source, bool is_quarantined, call_step *again);

/* After a change: the rules that still win inside the new ones. */
void policies_add_narrower(const struct api_call *call, json_t *facts);
