/*
 * The protocol between a keeper and its guest's agent. A frame is a kind (1 byte), a command's slot
 * (1 byte), a length (4 bytes) and a payload. A snapshot contains its agent, so this is a stored
 * format: a change needs a new SNAPSHOT_FORMAT_VERSION, and the keeper must still speak the old
 * one.
 *
 * Flow control works as in HTTP/2. Each command may have FRAME_WINDOW bytes of input, and as many
 * of output, that the receiver has not yet acknowledged with FRAME_CREDIT. Neither side ever has to
 * stop reading the channel, so a blocked command delays no other.
 */
#pragma once

#include "lib/ipc/exec.h"
#include "lib/ipc/protocol/keeper.h"

#define FRAME_DATA_MAX EXEC_DATA_MAX
#define FRAME_PAYLOAD_MAX (EXEC_ENCODED_MAX + KIB)
#define FRAME_WINDOW EXEC_INPUT_WINDOW
/* Credit is returned in amounts of at least this. */
#define FRAME_CREDIT_MIN (FRAME_WINDOW / 4)

enum {
    FRAME_SLOTS = EXECS_RUNNING_MAX,
    FRAME_SEED_SIZE = 32,
};

/* Payloads are listed field by field, with each width in bytes. Text has a 4-byte length prefix. */
enum frame_kind {
    /* From the agent. */
    FRAME_PONG = 1, /* optionally: percent of memory in use (1), percent of disk in use (1) */
    FRAME_STDOUT,
    FRAME_STDERR,
    /* status as a shell shows it (1), signal (1), enum failure_hint (1). Frees the slot. */
    FRAME_EXITED,

    /* From either side. */
    FRAME_CREDIT, /* bytes consumed (4) */

    /* From the keeper, about a command. */
    /*
     * Command number (4), enum start_flag (1), bit mask of terminal streams (1), rows (2), columns
     * (2), user, directory, arguments, variables. The last two are text in which a NUL ends each
     * item.
     */
    FRAME_START,
    FRAME_STDIN,
    FRAME_CLOSE,  /* the stream's descriptor number (1) */
    FRAME_SIGNAL, /* signal (1) */
    FRAME_RESIZE, /* rows (2), columns (2) */
    FRAME_KILL,   /* command number (4). Kills its whole process tree, even after it has exited. */

    /* From the keeper, about the system. */
    FRAME_PING,    /* answered once every earlier frame has been handled */
    FRAME_PREPARE, /* mounts the root. Whether the VM will become a booted snapshot (1). */
    FRAME_FILE,    /* whether to append (1), path, contents */
    FRAME_CLOCK,   /* microseconds since 1970 (8) */
    FRAME_SEED,    /* whether commands have run before (1), random bytes */
    FRAME_NETWORK, /* address (4), MAC (6), gateway's address (4), gateway's MAC (6) */
    FRAME_LIMITS,  /* process limit (4), host name */
    FRAME_VOLUME,  /* number (1), path */
    FRAME_MOUNT,   /* number (1), path */
    FRAME_FREEZE,  /* 1 to freeze all commands, or 0 to thaw them (1) */
    FRAME_DEMOTE,  /* the uid that the agent permanently switches to (4) */
    /* Limits in bytes: on the total (8), on the root's size (8), on the volumes' growth (8). */
    FRAME_DISK_LIMIT,

    /* From the agent, in reply to FRAME_DISK_LIMIT. */
    FRAME_DISK_USE, /* the root's size plus the volumes' growth, in bytes (8) */
};

enum start_flag {
    START_WITHOUT_SUDO = 1 << 0,
    START_TRANSFER = 1 << 1,  /* the arguments name a transfer: see transfer.h */
    START_WITH_SYNC = 1 << 2, /* sync the disk before reporting the exit */
};

/* The agent's guess at why a command failed. */
enum failure_hint {
    FAILURE_HINT_NONE,
    FAILURE_HINT_MEMORY,
    FAILURE_HINT_PROCESSES,
    FAILURE_HINT_DISK,
    FAILURE_HINT_COUNT,
};

struct agent_frame {
    uint8_t kind, slot;
    struct slice payload;
};

/*
 * Takes one frame off the front of `input`. The payload points into the input. Fails with -EAGAIN
 * until the frame is complete, and with -EMSGSIZE as soon as its length exceeds `payload_max`.
 */
MUST_CHECK int frame_take(struct slice *input, size_t payload_max, struct agent_frame *frame);

void frame_add(struct buffer *out, enum frame_kind kind, unsigned slot, struct slice payload);
/* Appends a frame whose payload is one big-endian integer of `width` bytes. */
void frame_add_number(struct buffer *out, enum frame_kind kind, unsigned slot, uint64_t number,
                      size_t width);
