/*
 * control's requests about sandboxes' links. The supervisor stores nothing: control names every
 * sandbox after each start, and then asks for a sweep of whatever it did not name.
 */
#pragma once

#include "supervisor/supervisor.h"

void links_start(struct supervisor *supervisor);
void links_handle(struct supervisor *supervisor, struct message *message);

/* A new control has named nothing yet. */
void links_forget_claims(struct supervisor *supervisor);

/* Restores the firewall if something else has changed it. */
void links_guard_firewall(struct supervisor *supervisor);

/* Whether the yard holds any sandbox's link. */
bool links_exist(struct supervisor *supervisor);
