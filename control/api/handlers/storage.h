/* /v1/snapshots and /v1/volumes. */
#pragma once

#include "control/api/server/call.h"

void snapshots_list(struct call *call);
void snapshots_create(struct call *call);
void snapshots_delete(struct call *call);

void volumes_list(struct call *call);
void volumes_create(struct call *call);
void volumes_delete(struct call *call);
