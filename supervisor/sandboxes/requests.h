/* control's requests to connect sandboxes, in each of the ways in, and to cut them off. */
#pragma once

#include "supervisor/supervisor.h"

void links_handle(struct supervisor *supervisor, struct message *message);

/* For a new control, whose sweep removes the links that it has not asked for. */
void links_forget_claims(struct supervisor *supervisor);

/* By its id, or with none by its index in the yard. */
struct link *links_find(struct supervisor *supervisor, int index, const char *id);

/* For a tap or in place. Fails if its path no longer leads to the same namespace. */
MUST_CHECK int links_reopen_namespace(const struct link *link);

/* Leaves it reaching nothing. Safe to repeat. */
void links_cut(struct link *link);

/* Whether any is in the yard. */
bool links_exist(struct supervisor *supervisor);
