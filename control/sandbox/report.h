/* What is told of a sandbox: its records in the log, and its description in the API. */
#pragma once

#include "control/sandbox/sandbox.h"

void sandbox_begin_record(const struct sandbox *sandbox, const char *event, struct record *record);

/*
 * With all that is known of it. Only "create" and "attach" can fail: a sandbox is made only if that
 * is on record, and nothing keeps it from being changed or removed. A spare leaves no record.
 */
MUST_CHECK int sandbox_record_event(const struct sandbox *sandbox, const char *event);

const char *sandbox_state_name(const struct sandbox *sandbox);
json_t *sandbox_describe(const struct sandbox *sandbox);
