/* /v1/images. The supervisor runs one builder at a time, and control relays what it prints. */
#pragma once

#include "control/api/server/call.h"

void images_list(struct api_call *call);
void images_get(struct api_call *call);
void images_build(struct api_call *call);
void images_import(struct api_call *call);
void images_delete(struct api_call *call);
void images_finish_build(struct control *control, int status);
