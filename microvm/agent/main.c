/*
 * The guest's process 1. It boots the system, then runs what its keeper asks for. A root guest can
 * replace it, so the keeper trusts nothing that it says.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/reboot.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "microvm/agent/boot.h"
#include "microvm/agent/command.h"

struct agent {
    int channel, children;
    struct buffer in, out;
    struct command commands[FRAME_SLOTS];
};

static int handle(struct agent *agent, const struct frame *frame, struct error *error)
{
    if (frame->kind == FRAME_APPEND)
        return boot_append(frame->payload, error);
    if (frame->kind != FRAME_CONFIGURE) {
        command_handle(&agent->commands[frame->slot % FRAME_SLOTS], frame);
        return 0;
    }
    frame_add(&agent->out, FRAME_READY, 0, SLICE(""));
    return boot_finish(frame->payload, error);
}

static int receive(struct agent *agent, struct error *error)
{
    char *room = buffer_reserve(&agent->in, FRAME_DATA_MAX);
    ssize_t got = room ? read(agent->channel, room, FRAME_DATA_MAX) : 0;
    struct frame frame;
    int status = 0;

    if (!room)
        return FAIL_MEMORY(error);
    if (got == 0) /* the host's end is not connected yet */
        usleep(1000);
    buffer_commit(&agent->in, (size_t)MAX(got, 0));

    struct slice rest = buffer_slice(&agent->in);
    while (status == 0 && frame_take(&rest, FRAME_PAYLOAD_MAX, &frame) == 0)
        status = handle(agent, &frame, error);
    buffer_consume(&agent->in, buffer_size(&agent->in) - rest.size);
    return status;
}

static void reap(struct agent *agent)
{
    struct signalfd_siginfo signal;
    int status;

    ignore_result(read(agent->children, &signal, sizeof(signal)));
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        for (struct command *each = agent->commands; each < agent->commands + FRAME_SLOTS; each++)
            if (each->is_running && !each->exited && each->process.pid == pid)
                command_note_exit(each, WIFSIGNALED(status) ? 128 + WTERMSIG(status)
                                                            : WEXITSTATUS(status));
}

static int turn(struct agent *agent, struct error *error)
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
    poll(waits, ARRAY_SIZE(waits), -1);
    if (waits[1].revents)
        reap(agent);
    return waits[0].revents & ~POLLOUT ? receive(agent, error) : 0;
}

static int start(struct agent *agent, struct error *error)
{
    sigset_t child;

    umask(022);
    signal(SIGPIPE, SIG_IGN);
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, NULL);
    agent->children = signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK);
    agent->in = BUFFER_UP_TO(2 * FRAME_PAYLOAD_MAX);
    agent->out = BUFFER_UP_TO(64 * MIB);
    for (unsigned slot = 0; slot < FRAME_SLOTS; slot++)
        agent->commands[slot] = (struct command){.slot = slot, .out = &agent->out};
    frame_add(&agent->out, FRAME_HELLO, 0, SLICE(""));
    agent->channel = boot_open_channel(error);
    return MIN(agent->channel, 0);
}

int main(void)
{
    static struct agent agent;
    struct error error;

    if (getpid() != 1) {
        fputs("postern-agent: this program is the first process of a guest\n", stderr);
        return EXIT_FAILURE;
    }
    for (int status = start(&agent, &error); status == 0;)
        status = turn(&agent, &error);
    fprintf(stderr, AGENT_COMPLAINT "%s\n", error.text);
    tcdrain(STDERR_FILENO);
    return reboot(RB_AUTOBOOT); /* which ends the VMM */
}
