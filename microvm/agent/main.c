/*
 * The agent: process 1 of a guest. It sets up the system, and then runs what the keeper asks for. A
 * guest's root user can replace the agent, so the keeper trusts nothing that it sends.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/reboot.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "microvm/agent/exec/command.h"
#include "microvm/agent/files/transfer.h"
#include "microvm/agent/system/devices.h"
#include "microvm/agent/system/process_tree.h"
#include "microvm/agent/system/setup.h"
#include "microvm/agent/system/storage.h"
#include "microvm/protocol/agent_environment.h"
#include "microvm/protocol/transfer.h"

#define UNSENT_MAX (64 * MIB)

enum {
    PORT_POLL_US = 1000,
    CLEANUP_AFTER_REAPED = 16,
    CLEANUP_IDLE_MS = 20,
};

struct agent {
    struct guest_system system;
    int channel, children;
    size_t reaped_since_cleanup; /* paces the removal of empty cgroups */
    struct buffer in, out;
    struct agent_command commands[FRAME_SLOTS];
};

static void limit_disks(struct agent *agent, struct slice limits)
{
    const bool was_full = storage_is_full(&agent->system);
    const uint64_t used = disk_limits_apply(&agent->system.disks, limits);

    frame_add_number(&agent->out, FRAME_DISK_USE, 0, used, 8);
    if (was_full && !storage_is_full(&agent->system))
        for (size_t slot = 0; slot < FRAME_SLOTS; slot++)
            agent->commands[slot].hit_disk_limit |= agent->commands[slot].is_running;
}

static int handle_frame(struct agent *agent, const struct agent_frame *frame, struct error *error)
{
    if (frame->kind == FRAME_DISK_LIMIT)
        limit_disks(agent, frame->payload);
    else if (frame->kind > FRAME_PING)
        return setup_handle_frame(&agent->system, frame, error);
    else if (frame->kind == FRAME_PING)
        frame_add_number(&agent->out, FRAME_PONG, 0, setup_measure_load(&agent->system), 2);
    else
        command_handle(&agent->commands[frame->slot % FRAME_SLOTS], frame);
    return 0;
}

/*
 * A snapshot breaks Firecracker's vsock, so the agent connects again. QEMU's port reads as
 * end-of-file until the host's side is connected, so the agent waits.
 */
static int reconnect_channel(struct agent *agent, struct error *error)
{
    if (agent->system.host == UNDER_BUBBLEWRAP)
        return FAIL(error, -EPIPE, "the keeper is gone");
    if (agent->system.host == UNDER_QEMU) {
        usleep(PORT_POLL_US);
        return 0;
    }
    fd_close(&agent->channel);
    agent->channel = devices_connect_vsock(error);
    return MIN(agent->channel, 0);
}

static int receive(struct agent *agent, struct error *error)
{
    char *space = buffer_reserve(&agent->in, FRAME_DATA_MAX);
    ssize_t got = space ? read(agent->channel, space, FRAME_DATA_MAX) : 0;
    struct agent_frame frame;
    int status = 0;

    if (!space)
        return FAIL_MEMORY(error);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        return reconnect_channel(agent, error);
    buffer_commit(&agent->in, (size_t)MAX(got, 0));

    struct slice rest = buffer_slice(&agent->in);
    while (status == 0 && frame_take(&rest, FRAME_PAYLOAD_MAX, &frame) == 0)
        status = handle_frame(agent, &frame, error);
    buffer_consume(&agent->in, buffer_size(&agent->in) - rest.size);
    return status;
}

static void reap(struct agent *agent)
{
    struct signalfd_siginfo signal;
    int status;

    agent->reaped_since_cleanup += agent->system.has_cgroups;
    ignore_result(read(agent->children, &signal, sizeof(signal)));
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        for (struct agent_command *each = agent->commands; each < agent->commands + FRAME_SLOTS;
             each++)
            if (each->is_running && !each->exited && each->process.pid == pid)
                command_note_exit(each, status);
}

static int run_once(struct agent *agent, struct error *error)
{
    struct pollfd waits[2 + 3 * FRAME_SLOTS];

    for (size_t i = 0; i < ARRAY_SIZE(waits); i++)
        waits[i] = (struct pollfd){.fd = -1};
    for (size_t slot = 0; slot < FRAME_SLOTS; slot++)
        if (agent->commands[slot].is_running)
            command_pump(&agent->commands[slot], &waits[2 + 3 * slot]);
    if (agent->out.failed)
        return FAIL_MEMORY(error);

    struct slice unsent = buffer_slice(&agent->out);
    ssize_t sent = unsent.size > 0 ? write(agent->channel, unsent.data, unsent.size) : 0;
    buffer_consume(&agent->out, (size_t)MAX(sent, 0));
    waits[0] =
        (struct pollfd){agent->channel, buffer_size(&agent->out) ? POLLIN | POLLOUT : POLLIN, 0};
    waits[1] = (struct pollfd){agent->children, POLLIN, 0};

    const int ready =
        poll(waits, ARRAY_SIZE(waits),
             agent->reaped_since_cleanup >= CLEANUP_AFTER_REAPED ? CLEANUP_IDLE_MS : -1);
    if (ready < 0 && errno == EINVAL)
        return FAIL(error, -EINVAL, "a command has lowered the agent's limit of open files");
    if (ready == 0) {
        process_trees_remove_empty();
        agent->reaped_since_cleanup = 0;
    }
    if (waits[1].revents)
        reap(agent);
    return waits[0].revents & ~POLLOUT ? receive(agent, error) : 0;
}

static int start(struct agent *agent, const char *argument, struct error *error)
{
    sigset_t child;

    umask(022);
    signal(SIGPIPE, SIG_IGN);
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, NULL);
    agent->children = signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK);
    agent->in = BUFFER_UP_TO(2 * FRAME_PAYLOAD_MAX);
    agent->out = BUFFER_UP_TO(UNSENT_MAX);
    for (unsigned slot = 0; slot < FRAME_SLOTS; slot++)
        agent->commands[slot] =
            (struct agent_command){.slot = slot, .out = &agent->out, .system = &agent->system};
    agent->channel = setup_start(&agent->system, argument, error);
    return MIN(agent->channel, 0);
}

/*
 * Runs one transfer as an ordinary process, in a guest whose process 1 is an older agent that lacks
 * it.
 */
static int run_one_transfer(const char *user_name, char **arguments)
{
    struct guest_system system = {0};
    struct guest_account user;
    struct error error;

    memset(system.mounts, -1, sizeof(system.mounts));
    if (account_find(slice_of(user_name), &user, &error) == 0)
        return transfer_run(&system, &user, arguments, false);
    fputs(error.text, stderr);
    return TRANSFER_REFUSED;
}

int main(int count, char **arguments)
{
    static struct agent agent;
    struct error error;

    if (count > 3 && strcmp(arguments[1], AGENT_TRANSFERRING) == 0)
        return run_one_transfer(arguments[2], arguments + 3);
    if (getpid() != 1) {
        fputs("postern-agent: this program is the first process of a guest\n", stderr);
        return EXIT_FAILURE;
    }
    for (int status = start(&agent, count > 1 ? arguments[1] : NULL, &error); status == 0;)
        status = run_once(&agent, &error);
    fprintf(stderr, AGENT_FATAL_PREFIX "%s\n", error.text);
    tcdrain(STDERR_FILENO);
    if (agent.system.host != UNDER_BUBBLEWRAP)
        reboot(RB_AUTOBOOT); /* the VMM exits on a reboot */
    return EXIT_FAILURE;
}
