/* /v1/sandboxes/{id}/files. The bytes pass through unread; the keeper checks them. */
#pragma once

#include <limits.h>

#include "control/api/server/call.h"

void files_get(struct api_call *call);
void files_put(struct api_call *call);
void files_post(struct api_call *call);
void files_record_changes(struct api_call *call);

/* Checks a path of the call's sandbox as a transfer would, and gives it with no slash at its end.
 */
MUST_CHECK int files_resolve_directory(const struct api_call *call, const char *asked,
                                       char path[PATH_MAX], struct error *error);
