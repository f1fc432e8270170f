/* One running command: moves its input and output, within the credit that it has. */
#pragma once

#include <poll.h>

#include "microvm/protocol/frame.h"
#include "microvm/agent/exec/spawn.h"

struct command {
    bool is_running; /* until FRAME_EXITED is sent */
    unsigned slot;
    struct buffer *out; /* to the keeper */
    struct system *system;
    struct spawned process;

    struct buffer input;
    bool input_ended;
    size_t input_unpaid, output_unpaid;

    bool exited;
    int wait_status;
    enum trouble trouble;
    bool met_disk_limit; /* which has been raised since */
    size_t left_to_drain;
};

void command_handle(struct command *command, const struct frame *frame);
void command_note_exit(struct command *command, int wait_status);

/* Does all that can be done without waiting, and fills in what to wait for. */
void command_pump(struct command *command, struct pollfd waits[3]);
