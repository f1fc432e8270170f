/*
 * Handles control's requests to connect, measure and remove sandboxes.
 *
 * control's database says which sandboxes exist. Each new control process asks for all of their
 * links again, which claims them, and then asks for a sweep, which removes the unclaimed ones.
 */
#pragma once

#include "supervisor/processes/keeper.h"
#include "supervisor/sandboxes/drift.h"
#include "supervisor/sandboxes/reaper.h"

struct link_service {
    struct link_table *links;
    struct drift_checker *drift;
    struct link_reaper *reaper;
    const struct keeper_launcher *keepers;
    const struct memory_files *memory_files;
    struct channel *control;
};

/* For each message that has a `struct link_message` as its body. Sends the reply, if it has one. */
void link_service_handle(const struct link_service *service, const struct message *message);

/* Call it when a new control process starts. */
void link_service_reset_claims(const struct link_service *service);
void link_service_remove_unclaimed(const struct link_service *service);

/*
 * Removes the interfaces and files that belong to no link in the table. A supervisor leaves these
 * behind if it is killed while removing a sandbox.
 */
void link_service_remove_leftovers(const struct link_service *service);
