/*
 * Takes the links that lead out of a workload's namespace, and gives them back.
 *
 * Each is replaced by a veth to the interposer, with the same name, MAC, addresses and routes. The
 * kernel takes tens of milliseconds to move a link, but removes it from its old namespace right at
 * the start. So the move comes last, on a thread, and an attach waits only for that removal.
 */
#pragma once

#include "netsetup/in_place/interposer.h"

enum {
    UPLINKS_MAX = 8
};

/* Links that have been replaced, but are still in the workload's namespace, where they are down. */
struct uplink_set;

/*
 * Replaces the links that the interposer does not have yet, of which there may be none. A failure
 * leaves the namespace as it was. Pass the result to one of the next two functions, which free it.
 */
MUST_CHECK int uplinks_replace(const struct yard *yard, struct interposer *interposer,
                               int namespace, struct uplink_set **replaced, struct error *error);
/* Returns once the workload has lost the links. After a failure it has them as before. */
MUST_CHECK int uplinks_take(struct uplink_set *replaced, struct error *error);
void uplinks_undo(struct uplink_set *replaced);

/* Whether uplinks_replace() gave the interposer no new link. */
bool uplinks_is_empty(const struct uplink_set *replaced);

/* Puts each outer link in its replacement's place, and leaves the interposer with no links. */
MUST_CHECK int uplinks_give_back(const struct yard *yard, struct interposer *interposer,
                                 int namespace);
