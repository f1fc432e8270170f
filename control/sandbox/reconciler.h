/*
 * Brings the kernel and the workers into step with control's sandboxes. Making one, changing its
 * policy, and restoring it after any process has died are all the same two steps:
 *
 *   1. the supervisor ensures the link, and returns its listeners;
 *   2. each worker that has not been told gets the policy and listeners, and acknowledges.
 *
 * Removal is the one other step. A sandbox takes one step at a time, and only a few sandboxes do so
 * at once, so that thousands of descriptors are never in flight.
 */
#pragma once

#include "control/sandbox/sandbox.h"

/* Has every worker told of the sandbox as it now is. Starts at the next steps_run(). */
void steps_tell(struct sandbox *sandbox);

/* Starts what can start. Call it last, whenever something has changed. */
void steps_run(struct control *control);

/* Takes the supervisor's messages about links, and those of the workers that serve sandboxes. */
void steps_handle(struct control *control, struct peer *from, struct message *message);

/* Has workers that owe an acknowledgement killed. Call it with each heartbeat. */
void steps_check_workers(struct control *control);
