/* Starting the workers, joining them with channels, and restarting those that die or hang. */
#pragma once

#include "supervisor/supervisor.h"

MUST_CHECK int children_start(struct supervisor *supervisor, struct error *error);

bool children_have_started(struct supervisor *supervisor);

/* Once for each heartbeat's interval. */
void children_check_heartbeats(struct supervisor *supervisor);

/* Returns false if the process was not a worker. */
bool children_note_exit(struct supervisor *supervisor, pid_t pid, int wait_status);

void children_send_settings(struct supervisor *supervisor);

/* `roles` has a ROLE_BIT for each. Asks them to stop or, with `force`, kills them. */
void children_stop(struct supervisor *supervisor, unsigned roles, bool force);
bool children_are_running(struct supervisor *supervisor, unsigned roles);

/* PATH, and what sanitizers and the tests' clock need. Valid for good. */
const char *const *children_environment(void);

/* It reads its settings and their files only as it starts, so a new one takes its place. */
void children_renew_exporter(struct supervisor *supervisor);
