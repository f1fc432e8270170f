/*
 * Messages between control and a sandbox's keeper. A keeper outlives its gateway, and may be of
 * an earlier release, so these numbers and layouts must never change.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/ipc/protocol/keeper.h"

#define CONTROL_KEEPER_MESSAGES(MESSAGE)                                                           \
    MESSAGE(MESSAGE_VM_STATE, FROM_KEEPER, vm)                                                     \
    /* A request as sealed JSON, followed by the descriptors that the request needs. */            \
    MESSAGE(MESSAGE_KEEPER_REQUEST, FROM_CONTROL, serial)                                          \
    MESSAGE(MESSAGE_KEEPER_REPLY, FROM_KEEPER, keeper_reply)                                       \
    MESSAGE(MESSAGE_EXEC_ENDED, FROM_KEEPER, exec)                                                 \
    MESSAGE(MESSAGE_VM_LOAD, FROM_KEEPER, load)

enum vm_state {
    VM_BOOTING,
    VM_READY,
    VM_ENDED,
    VM_PAUSED,
    VM_IDLE_PAUSED, /* paused because it was idle; it resumes when it is needed */
};

enum vm_start {
    START_COLD,
    START_SNAPSHOT,
};

struct vm_message {
    uint32_t state;  /* enum vm_state */
    uint32_t reason; /* enum reason, once the VM has ended */
    uint32_t accel;  /* enum vm_accel */
    uint32_t start;  /* enum vm_start */
    uint32_t lacks_cgroups;
    uint32_t execs[EXECS_RUNNING_MAX]; /* the numbers of the running commands; the rest are 0 */
    uint64_t ended_us;
    char detail[512];
};

struct keeper_reply_message {
    uint64_t serial; /* of the request */
    int32_t status;
    uint64_t files, size; /* of a transfer; a workspace's fingerprint is returned in `size` */
    struct error error;
};

struct exec_message {
    uint32_t exec;
    int32_t status;  /* as a shell shows it; -1 if the sandbox ended first */
    uint32_t signal; /* or 0 */
    uint32_t reason; /* enum reason; REASON_NONE if the command ended by itself */
    uint64_t ended_us;
    uint64_t sizes[2], kept[2]; /* bytes of stdout and stderr: written, and still stored */
    char detail[256];
};

struct load_message {
    uint32_t percents[VM_RESOURCE_COUNT]; /* of the sandbox's limits */
};
