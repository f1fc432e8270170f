/*
 * What a keeper and its guest's agent say to each other. A frame is a kind, a command's slot and a
 * payload that follows its length. A VM gets its agent from the keeper that boots it, so the two
 * always have the same version.
 *
 * Each command may have FRAME_WINDOW bytes of input, and as many of output, that the other side has
 * not yet paid for with FRAME_CREDIT. So neither side ever has to stop reading the channel, and a
 * command that is held up holds up no other.
 */
#pragma once

#include "lib/ipc/exec.h"

/* In the initramfs: kernel modules, named so that they sort in the order of loading. */
#define AGENT_MODULES "modules"
/* How it knows its devices. */
#define AGENT_PORT "postern"
#define AGENT_IMAGE_SERIAL "image"
#define AGENT_DISK_SERIAL "disk"
/* How the agent begins a line on the console that says why the VM cannot go on. */
#define AGENT_COMPLAINT "postern-agent: "

#define FRAME_DATA_MAX EXEC_DATA_MAX
#define FRAME_PAYLOAD_MAX EXEC_ENCODED_MAX
#define FRAME_WINDOW EXEC_INPUT_WINDOW
/* Credit is returned in amounts of at least this. */
#define FRAME_CREDIT_MIN (FRAME_WINDOW / 4)

enum {
    FRAME_HEAD_SIZE = 6,
    FRAME_SLOTS = 32,
    FRAME_SEED_SIZE = 32,
};

/* In the payloads, a number after a field is its width, and text has a length of width 4. */
enum frame_kind {
    /* From the agent. */
    FRAME_HELLO = 1,
    FRAME_READY,
    FRAME_STDOUT,
    FRAME_STDERR,
    FRAME_EXITED, /* status 1, as a shell shows it; frees the slot */

    /* From either. */
    FRAME_CREDIT, /* bytes 4 */

    /* From the keeper. */
    FRAME_CONFIGURE, /* address 4, gateway 4, its MAC 6, microseconds since 1970 8, seed, name */
    /* Terminal streams 1, rows 2, columns 2, user, directory, arguments, variables. The last two
       are text in which each item has a terminator. */
    FRAME_START,
    FRAME_STDIN,
    FRAME_CLOSE,  /* stream 1, by its descriptor's number */
    FRAME_SIGNAL, /* number 1 */
    FRAME_RESIZE, /* rows 2, columns 2 */
    FRAME_ABANDON,
    FRAME_APPEND, /* path, then bytes for that file; after FRAME_CONFIGURE */
};

struct frame {
    uint8_t kind, slot;
    struct slice payload;
};

/*
 * Takes the frame at the start of `input`, whose bytes it borrows. Fails with -EAGAIN until it is
 * all there, and with -EMSGSIZE as soon as it announces a payload of more than `payload_max`.
 */
MUST_CHECK int frame_take(struct slice *input, size_t payload_max, struct frame *frame);

void frame_add(struct buffer *out, enum frame_kind kind, unsigned slot, struct slice payload);
void frame_add_number(struct buffer *out, enum frame_kind kind, unsigned slot, uint64_t number,
                      size_t width);
