/*
 * What a keeper and its guest's agent say to each other. A frame is a kind, a command's slot and a
 * payload that follows its length. A snapshot holds its agent, so this is a stored format: a change
 * needs a new SNAPSHOT_FORMAT_VERSION, and a keeper that still speaks the old one.
 *
 * Each command may have FRAME_WINDOW bytes of input, and as many of output, that the other side has
 * not yet paid for with FRAME_CREDIT. So neither side ever has to stop reading the channel, and a
 * command that is held up holds up no other.
 */
#pragma once

#include "lib/ipc/exec.h"
#include "lib/ipc/keeper.h"

/* In the initramfs: kernel modules, named so that they sort in the order of loading. */
#define AGENT_MODULES "modules"
/* How it knows its devices. A volume's serial is followed by its number. */
#define AGENT_PORT "postern"
#define AGENT_IMAGE_SERIAL "image"
#define AGENT_DISK_SERIAL "disk"
#define AGENT_VOLUME_SERIAL "volume"
/* Its argument where it is not under QEMU. */
#define AGENT_UNDER_FIRECRACKER "firecracker"
#define AGENT_UNDER_BUBBLEWRAP "bubblewrap"
/* Its argument under bubblewrap where a stopped sandbox's root is at AGENT_RESCUED_ROOT. */
#define AGENT_RESCUING "rescue"
#define AGENT_RESCUED_ROOT "/rescued"
/* Its argument as an ordinary process, before a user and the arguments of a transfer. */
#define AGENT_TRANSFERRING "transfer"
/*
 * Only root may enter it. A read-only mount's files are in a directory here, named by its number.
 */
#define AGENT_PRIVATE_DIRECTORY "/run/postern"
/* How the agent begins a line on the console that says why the VM cannot go on. */
#define AGENT_FATAL_PREFIX "postern-agent: "

#define FRAME_DATA_MAX EXEC_DATA_MAX
#define FRAME_PAYLOAD_MAX (EXEC_ENCODED_MAX + KIB)
#define FRAME_WINDOW EXEC_INPUT_WINDOW
/* Credit is returned in amounts of at least this. */
#define FRAME_CREDIT_MIN (FRAME_WINDOW / 4)

enum {
    FRAME_SLOTS = EXECS_AT_ONCE,
    FRAME_SEED_SIZE = 32,
    AGENT_VSOCK_PORT = 1024, /* under Firecracker, it calls the host there */
};

/* What it starts with under bubblewrap. For a rescue, all but the first are /dev/null. */
enum {
    AGENT_CHANNEL_FD = 3,
    AGENT_DISK_FILE_FD,    /* an empty file on the sandbox's disk */
    AGENT_DISK_SETTING_FD, /* see disk_limit.h */
    AGENT_VOLUME_SETTING_FDS,
    AGENT_FD_END = AGENT_VOLUME_SETTING_FDS + VOLUMES_MAX,
};

/* In the payloads, a number after a field is its width, and text has a length of width 4. */
enum frame_kind {
    /* From the agent. */
    FRAME_PONG = 1, /* perhaps with the percentages in use of its memory 1 and of its disk 1 */
    FRAME_STDOUT,
    FRAME_STDERR,
    FRAME_EXITED, /* status 1, as a shell shows it; signal 1; enum failure_hint 1. Frees the slot.
                   */

    /* From either. */
    FRAME_CREDIT, /* bytes 4 */

    /* From the keeper, about a command. */
    /* Its number 4, enum start_flag 1, terminal streams 1, rows 2, columns 2, user, directory,
       arguments, variables. The last two are text in which each item has a terminator. */
    FRAME_START,
    FRAME_STDIN,
    FRAME_CLOSE,  /* stream 1, by its descriptor's number */
    FRAME_SIGNAL, /* number 1 */
    FRAME_RESIZE, /* rows 2, columns 2 */
    FRAME_KILL,   /* a command's number 4: all that came of it, also after its end */

    /* From the keeper, about the system. */
    FRAME_PING,    /* answered once all before it is done */
    FRAME_PREPARE, /* mounts the root; whether it is to become a boot snapshot 1 */
    FRAME_FILE,    /* whether to append 1, path, and then the bytes */
    FRAME_CLOCK,   /* microseconds since 1970 8 */
    FRAME_SEED,    /* whether commands have run before 1, and then the bytes */
    FRAME_NETWORK, /* address 4, MAC 6, the gateway's address 4, its MAC 6 */
    FRAME_LIMITS,  /* the limit of processes 4, name */
    FRAME_VOLUME,  /* number 1, path */
    FRAME_MOUNT,   /* number 1, path */
    FRAME_FREEZE,  /* whether 1 */
    FRAME_DEMOTE,  /* the user to become for good 4 */
    /* The bytes that its root may hold and its volumes may gain: together 8, and each 8. */
    FRAME_DISK_LIMIT,

    /* From the agent, in answer to that. */
    FRAME_DISK_USE, /* the bytes that they do hold and have gained, together 8 */
};

enum start_flag {
    START_WITHOUT_SUDO = 1 << 0,
    START_TRANSFER = 1 << 1,  /* the arguments are for transfer.h */
    START_WITH_SYNC = 1 << 2, /* what it wrote is on the disk before its end is reported */
};

/* What may explain a command's failure. */
enum failure_hint {
    FAILURE_HINT_NONE,
    FAILURE_HINT_MEMORY,
    FAILURE_HINT_PROCESSES,
    FAILURE_HINT_DISK,
    FAILURE_HINT_COUNT,
};

/* How a transfer fails. The cause is on its stderr. */
enum {
    TRANSFER_NOT_FOUND = 2,
    TRANSFER_REFUSED = 3,
    TRANSFER_NO_SPACE = 4,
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
