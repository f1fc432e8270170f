/* /v1/sandboxes/{id}/files. The bytes pass through unread; the keeper checks them. */
#pragma once

#include "control/api/call.h"

void files_get(struct call *call);
void files_put(struct call *call);
void files_choose(struct call *call);
void files_note_changes(struct call *call);
