/* /v1/sandboxes. A change is answered once every worker enforces it. */
#pragma once

#include "control/api/call.h"

void sandboxes_list(struct call *call);
void sandboxes_get(struct call *call);
void sandboxes_create(struct call *call);
void sandboxes_delete(struct call *call);
void sandboxes_put_policy(struct call *call);
