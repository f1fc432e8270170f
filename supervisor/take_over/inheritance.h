/*
 * The new gateway's side of a take-over, up to the start of its workers. These functions block. If
 * the process exits before it has sent MESSAGE_TAKE_OVER_COMMIT, the old gateway goes on serving.
 */
#pragma once

#include "supervisor/sandboxes/links.h"

struct inheritance {
    int socket;         /* to the old supervisor, or -1 if there is none */
    bool needs_restart; /* the running gateway has to be stopped before this one can start */
    struct offer_message offer;
    int descriptors[INHERITED_COUNT]; /* each is -1 if absent, or once its user has taken it */
    struct firewall_message firewall;
};

void inheritance_init(struct inheritance *inheritance);

/* The settings that a take-over cannot change. */
struct offer_message inheritance_describe_settings(const struct state_directory *state,
                                                   const struct config *config);

/*
 * Gets the running gateway's offer and descriptors, which does not disturb it. If none is running,
 * it takes the state directory's lock instead.
 */
MUST_CHECK int inheritance_request(struct inheritance *inheritance,
                                   const struct state_directory *state, const struct config *config,
                                   struct error *error);

/* Waits until the old gateway has released the database and the log, and sent its links. */
MUST_CHECK int inheritance_begin(struct inheritance *inheritance, struct link_table *links,
                                 struct error *error);

/* Closes the descriptors that nothing has taken. */
void inheritance_close_unused(struct inheritance *inheritance);
