/*
 * The old gateway's side of a take-over. Its proxyd and dnsd serve throughout, up to the commit.
 *
 *   IDLE             -> OFFERED          a new supervisor has connected
 *   OFFERED          -> FINISHING_CALLS  it is ready to begin
 *   FINISHING_CALLS  -> CLOSING_LOG      control has exited, and the reaper is idle
 *   CLOSING_LOG      -> RELEASED         auditd and the exporter have exited; the follower starts
 *   RELEASED         -> DRAINING         the new gateway serves
 *
 * Before the commit, any failure leads to UNDOING. That waits until the new instance's processes
 * are gone, starts again what was stopped, and returns to IDLE.
 */
#pragma once

#include "lib/net/socket.h"
#include "supervisor/processes/children.h"
#include "supervisor/processes/sd_notify.h"
#include "supervisor/sandboxes/drift.h"
#include "supervisor/sandboxes/reaper.h"
#include "supervisor/take_over/predecessors.h"

enum hand_over_step {
    HAND_OVER_IDLE,
    HAND_OVER_OFFERED,
    HAND_OVER_FINISHING_CALLS,
    HAND_OVER_CLOSING_LOG,
    HAND_OVER_RELEASED,
    HAND_OVER_UNDOING,
    HAND_OVER_DRAINING,
};

struct hand_over_handlers {
    void (*on_begin)(void *owner);
    void (*on_undone)(void *owner); /* this instance serves again */
    void (*on_commit)(void *owner);
    void (*on_drained)(void *owner); /* or out of time, or unable to go on: it must now stop */
};

/* The owner fills in the first group of members. */
struct hand_over {
    struct event_base *loop;
    struct child_table *children;
    struct link_table *links;
    const struct link_reaper *reaper;
    struct predecessor_set *predecessors;
    const struct service_notifier *notifier;
    const struct hand_over_handlers *handlers;
    void *owner;

    enum hand_over_step step;
    struct acceptor acceptor;
    struct channel successor;
    pid_t successor_pid; /* 0 if it is in another pid namespace */
    uint32_t successor_instance;
    struct timer deadline;
};

/* Takes the listener of the gateway being taken over, or creates TAKE_OVER_SOCKET for -1. */
MUST_CHECK int hand_over_open(struct hand_over *hand_over, int inherited, struct error *error);
/* Call it once this gateway serves. Until then, a new supervisor waits in the backlog. */
void hand_over_accept(struct hand_over *hand_over);
/* For a gateway that stops. The channel to a successor stays open until the process exits. */
void hand_over_close(struct hand_over *hand_over, bool removes_socket);

/* Whether another instance may be writing the stored state and the kernel's rules. */
static inline bool hand_over_has_begun(const struct hand_over *hand_over)
{
    return hand_over->step > HAND_OVER_OFFERED;
}

/* Call it on each tick, and after any child process has exited. */
void hand_over_advance(struct hand_over *hand_over);

/* Call it in place of restarting a worker, once the hand-over has begun. */
void hand_over_handle_exit(struct hand_over *hand_over, const struct child_process *worker);
