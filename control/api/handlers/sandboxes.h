/* /v1/sandboxes. A change is answered once every worker enforces it. */
#pragma once

#include "control/api/server/call.h"

void sandboxes_list(struct api_call *call);
void sandboxes_get(struct api_call *call);
void sandboxes_create(struct api_call *call);
void sandboxes_delete(struct api_call *call);

/* Answers with the call's sandbox once it has settled, or says why it has gone instead. */
void sandboxes_reply_when_settled(struct api_call *call);
