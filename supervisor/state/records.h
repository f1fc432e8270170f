/* The audit records that the supervisor writes itself. */
#pragma once

#include "lib/audit/recorder.h"
#include "supervisor/state/directory.h"

/*
 * Opens the supervisor's ring. Takes `doorbell`, the eventfd with which every
 * process wakes auditd, or creates one for -1. The recorder keeps a pointer into `config`, so it
 * follows a reload.
 */
MUST_CHECK int gateway_records_open(struct recorder *recorder, struct event_base *loop,
                                    const struct state_directory *state,
                                    const struct config *config, int doorbell, struct error *error);

/* Writes a `gateway` record, such as "start". */
void gateway_record_event(struct recorder *recorder, const char *event);

/* Writes an `alert` record, and logs the same to stderr. `detail` may be NULL. */
void gateway_record_alert(struct recorder *recorder, enum reason reason, const char *detail);

/* Records and logs a reload. `waiting` lists the changed keys that it could not apply. */
void gateway_record_reload(struct recorder *recorder, struct slice waiting);
