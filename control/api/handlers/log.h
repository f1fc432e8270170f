/* /v1/log: its state, a checkpoint, and its verification. */
#pragma once

#include "control/api/server/call.h"

call_step log_get, log_checkpoint, log_verify;

/* Has `next` called once auditd has told its state afresh, or has failed to for a second. */
void log_await_state(struct api_call *call, call_step *next);

json_t *log_describe_exporters(const struct control *control);
