/* One running command. Relays its input and output, within the flow-control window. */
#pragma once

#include <poll.h>

#include "microvm/agent/exec/spawn.h"
#include "microvm/protocol/frame.h"

struct agent_command {
    bool is_running; /* until FRAME_EXITED is sent */
    unsigned slot;
    struct buffer *out; /* frames for the keeper */
    struct guest_system *system;
    struct spawned_process process;

    struct buffer input;
    bool has_sent_eof;
    size_t input_unacked, output_unacked;

    bool exited;
    int wait_status;
    enum failure_hint failure_hint;
    /* the disk was full while it ran, though the limit has since been raised */
    bool hit_disk_limit;
    size_t left_to_drain;
};

void command_handle(struct agent_command *command, const struct agent_frame *frame);
void command_note_exit(struct agent_command *command, int wait_status);

/* Does all the I/O that needs no waiting, and sets `waits` to what the command needs next. */
void command_pump(struct agent_command *command, struct pollfd waits[3]);
