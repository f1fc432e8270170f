/* /v1/sandboxes. A change is answered once every worker enforces it. */
#pragma once

#include "control/api/server/call.h"

void sandboxes_list(struct call *call);
void sandboxes_get(struct call *call);
void sandboxes_create(struct call *call);
void sandboxes_delete(struct call *call);

/* Answers with the call's sandbox once it has settled, or says why it has gone instead. */
void sandboxes_answer_when_settled(struct call *call);
