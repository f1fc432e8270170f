/*
 * /v1/records. control checks the query and has auditd empty the rings, so that the answer holds
 * all that happened before the request. Then the reader gets the client's socket.
 */
#pragma once

#include "control/api/call.h"

void records_get(struct call *call);

/* Takes every message from auditd and the reader. */
void records_handle(struct control *control, const struct peer *from,
                    const struct message *message);

/* What has entered a sandbox, by its records. */
call_step records_get_packages;
