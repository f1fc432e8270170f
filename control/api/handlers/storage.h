/* /v1/snapshots and /v1/volumes. */
#pragma once

#include "control/api/server/call.h"

void snapshots_list(struct api_call *call);
void snapshots_create(struct api_call *call);
void snapshots_delete(struct api_call *call);

void volumes_list(struct api_call *call);
void volumes_create(struct api_call *call);
void volumes_delete(struct api_call *call);
