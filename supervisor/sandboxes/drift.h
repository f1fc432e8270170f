/* Notices what others do to the sandboxes' links and firewalls, and repairs or reports it. */
#pragma once

#include "supervisor/supervisor.h"

void patrol_start(struct supervisor *supervisor);
/* With each tick. */
void patrol_run(struct supervisor *supervisor);

void patrol_guard_yard(struct supervisor *supervisor);
/* Covers the links that are added to its namespace from now on. */
void patrol_watch_enclosure(struct link *link);
