/*
 * The process that looks after one launched sandbox. It outlives its gateway, and even its guest:
 * it stays, with the commands' output, until the supervisor removes it.
 *
 * A second keeper may be started to read the disk of a guest that has ended: see rescue.h.
 */
#pragma once

#include "lib/ipc/channel.h"
#include "lib/net/socket.h"
#include "lib/net/stream.h"
#include "microvm/keeper/backends/vmm.h"
#include "microvm/keeper/disk_limit.h"
#include "microvm/keeper/guest/agent_checker.h"

struct keeper {
    struct event_base *loop;
    struct link_message request;
    struct plan spec;
    uint64_t hang_ms, output_max;
    struct vm_message vm;

    struct acceptor acceptor;
    struct channel control;

    /* guest.c */
    const struct vmm *vmm;
    struct running_machine running;
    int disk, volumes[VOLUMES_MAX]; /* which are locked until the guest has ended */
    struct stream agent, console;
    struct buffer from_agent, to_agent;
    struct agent_checker checker;
    struct buffer console_text;
    struct error last_words;

    /* life.c */
    struct timer pulse, expiry, idleness;
    uint64_t pinged_ms; /* or when the host's disk was last found to be stalled */
    uint64_t pulsed_ms;
    uint64_t measured_ms, measured_cpu_us;

    struct disk_limit disk_limit;

    /* rescue.c */
    struct timer rescue_boot;

    /* work.c */
    struct stopping {
        bool has_begun, has_synced;
        enum reason reason;
        const char *detail;
        struct timer deadline;
        struct buffer orders; /* the serials of those that are answered once it has ended */
    } stopping;

    /* job.c */
    struct guest_job *slots[FRAME_SLOTS]; /* while the agent has it */
    struct list jobs;     /* the commands, also those that have ended, oldest first */
    uint64_t output_size; /* that is kept of them all */
    size_t client_count;
};
