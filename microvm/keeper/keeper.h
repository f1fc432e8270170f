/*
 * The keeper is the process that looks after one launched sandbox. It outlives its gateway, and
 * even its guest: it keeps the commands' output until the supervisor removes the sandbox. A second
 * keeper may be started to read the disk of a guest that has ended: see rescue.h.
 *
 * This module joins the subsystems together. It turns their callbacks into events for the state
 * machine in lifecycle.h, and performs the actions that come back. The subfolders are, from the top
 * down, and none of them knows `struct keeper`:
 *
 *     files/     uploads, downloads and other transfers
 *     exec/      jobs in the guest, their output and their clients
 *     boot/      from a launch spec to a running VMM
 *     backends/  QEMU, Firecracker and bubblewrap
 *     guest/     the channel to the agent, and the console
 */
#pragma once

#include "lib/net/socket.h"
#include "microvm/keeper/disk_limit.h"
#include "microvm/keeper/guest/console.h"
#include "microvm/keeper/load_meter.h"

struct keeper {
    struct event_base *loop;
    struct link_message request; /* the sandbox's identity and address */
    struct keeper_launch_spec spec;

    struct acceptor acceptor;
    struct channel control;
    struct timer rescue_boot_poll;

    struct lifecycle lifecycle;
    struct timer deadline;      /* the lifecycle's next */
    int64_t clock_offset_ms;    /* the host's wall clock less its monotonic one; 0 until known */
    uint64_t ended_us;          /* 0 until the guest has ended */
    struct buffer stop_serials; /* control's requests that get their reply when the guest ends */

    struct launched_guest guest;
    struct agent_connection agent;
    struct guest_console console;
    struct job_table jobs;
    struct disk_limit disk_limit;
    struct load_meter load_meter;
};

/* Call it once `loop`, `request` and `spec` are set. */
MUST_CHECK int keeper_init(struct keeper *keeper, const struct config *config, struct error *error);

/* Starts the guest. Needs root. If that fails the guest has ended, and the keeper reports why. */
void keeper_launch(struct keeper *keeper, const struct settings *settings, uid_t uid);

/*
 * Passes an event to the lifecycle, and performs the actions. Fails with -EBUSY if the lifecycle
 * refuses the event, and with -EIO if the VMM fails, which ends the guest.
 */
MUST_CHECK int keeper_handle_event(struct keeper *keeper, const struct lifecycle_event *event,
                                   struct error *error);

/* Ends the guest, after a sync if it needs one. `detail` may be NULL. */
void keeper_stop_guest(struct keeper *keeper, enum reason reason, const char *detail);
/* Ends the guest at once, unless it has already ended. `detail` may be NULL. */
void keeper_abort_guest(struct keeper *keeper, enum reason reason, const char *detail);
/* Defers the reply to request `serial` until the guest has ended. If false, reply now. */
bool keeper_reply_when_ended(struct keeper *keeper, uint64_t serial);

/* Pauses the VMM without a change of state, for a snapshot. A failure ends the guest. */
MUST_CHECK int keeper_pause_vmm(struct keeper *keeper, struct error *error);

void keeper_set_limits(struct keeper *keeper, const struct runtime_limits *limits);

/*
 * Sends the guest's state to control. control removes an ephemeral sandbox when it hears of the
 * end, so that report waits until the last client has had all its output.
 */
void keeper_report_state(struct keeper *keeper);
