#include "microvm/agent/exec/command.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/cursor.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "microvm/agent/system/process_tree.h"
#include "microvm/agent/system/storage.h"

/*
 * The most that a command's pipes can hold at its exit. Further output comes from its background
 * processes, and is dropped.
 */
#define DRAIN_MAX (2 * MIB + 64 * KIB)
#define END_OF_FILE_KEY "\004"

static void start(struct agent_command *command, struct slice request)
{
    *command = (struct agent_command){
        .is_running = true,
        .slot = command->slot,
        .out = command->out,
        .system = command->system,
        .input = BUFFER_UP_TO(2 * FRAME_WINDOW),
    };

    int status = spawn_command(command->system, request, &command->process);
    if (status < 0) {
        char message[128];
        TEXT_FORMAT(message, "postern: cannot start the command: %s\n", strerror(-status));
        frame_add(command->out, FRAME_STDERR, command->slot, slice_of(message));
        command->output_unacked += strlen(message);
        command_note_exit(command, W_EXITCODE(STATUS_OWN_FAILURE, 0));
        command->failure_hint = status == -EAGAIN ? FAILURE_HINT_PROCESSES : command->failure_hint;
    }
}

static void send_signal(const struct agent_command *command, int number)
{
    /* Just after the fork, the child does not have its own process group yet. */
    if (!command->exited && kill(-command->process.pid, number) < 0)
        kill(command->process.pid, number);
}

static void close_stream(struct agent_command *command, unsigned fd)
{
    if (fd == STDIN_FILENO && command->process.reads_terminal && !command->has_sent_eof)
        buffer_add(&command->input, SLICE(END_OF_FILE_KEY));
    if (fd == STDIN_FILENO)
        command->has_sent_eof = true;
    else if (fd <= STDERR_FILENO)
        fd_close(&command->process.streams[fd]);
}

/* Writes straight to the pipe, and buffers only what does not fit. flush_input() handles errors. */
static void write_input(struct agent_command *command, struct slice data)
{
    const int fd = command->process.streams[STDIN_FILENO];
    const ssize_t written =
        buffer_size(&command->input) == 0 && fd >= 0 ? write(fd, data.data, data.size) : 0;

    command->input_unacked += (size_t)MAX(written, 0);
    buffer_add(&command->input, slice_skip(data, (size_t)MAX(written, 0)));
}

void command_handle(struct agent_command *command, const struct agent_frame *frame)
{
    struct cursor cursor = cursor_over(frame->payload);
    struct winsize size = {0};

    if (frame->kind == FRAME_START && !command->is_running)
        start(command, frame->payload);
    if (frame->kind == FRAME_KILL) {
        const uint32_t number = cursor_u32(&cursor);
        if (command->is_running && command->process.number == number)
            send_signal(command, SIGKILL);
        process_tree_kill(command->system->has_cgroups, number);
    }
    if (!command->is_running) /* the keeper sent this frame before it saw FRAME_EXITED */
        return;
    switch (frame->kind) {
    case FRAME_STDIN:
        write_input(command, frame->payload);
        break;
    case FRAME_CREDIT:
        command->output_unacked -= cursor_u32(&cursor);
        break;
    case FRAME_CLOSE:
        close_stream(command, cursor_u8(&cursor));
        break;
    case FRAME_SIGNAL:
        send_signal(command, cursor_u8(&cursor));
        break;
    case FRAME_RESIZE:
        size.ws_row = cursor_u16(&cursor);
        size.ws_col = cursor_u16(&cursor);
        ioctl(command->process.terminal, TIOCSWINSZ, &size);
        break;
    default:
        break;
    }
}

void command_note_exit(struct agent_command *command, int wait_status)
{
    const struct guest_system *system = command->system;

    command->exited = true;
    command->wait_status = wait_status;
    if (wait_status != 0 && system->has_cgroups)
        command->failure_hint = process_tree_find_failure_hint(command->process.number);
    if (wait_status != 0 && command->failure_hint == FAILURE_HINT_NONE &&
        (command->hit_disk_limit || storage_is_full(system)))
        command->failure_hint = FAILURE_HINT_DISK;
    command->left_to_drain = DRAIN_MAX;
}

/* Input that the command no longer reads earns no credit, which stops the sender. */
static void flush_input(struct agent_command *command)
{
    int *fd = &command->process.streams[STDIN_FILENO];
    struct slice pending = buffer_slice(&command->input);
    ssize_t written = pending.size > 0 && *fd >= 0 ? write(*fd, pending.data, pending.size) : 0;

    if (written < 0 && errno != EAGAIN)
        fd_close(fd);
    if (written > 0) {
        buffer_consume(&command->input, (size_t)written);
        command->input_unacked += (size_t)written;
    }
    if (command->input_unacked >= FRAME_CREDIT_MIN && !command->has_sent_eof) {
        frame_add_number(command->out, FRAME_CREDIT, command->slot, command->input_unacked, 4);
        command->input_unacked = 0;
    }
    if (command->has_sent_eof && buffer_size(&command->input) == 0)
        fd_close(fd);
}

static void forward_output(struct agent_command *command, int number)
{
    int *fd = &command->process.streams[number];
    char data[FRAME_DATA_MAX];

    while (*fd >= 0 && command->output_unacked < FRAME_WINDOW) {
        ssize_t got = read(*fd, data, MIN(sizeof(data), FRAME_WINDOW - command->output_unacked));
        if (got < 0 && errno == EAGAIN && !command->exited)
            return;
        if (got > 0) {
            frame_add(command->out, number == STDOUT_FILENO ? FRAME_STDOUT : FRAME_STDERR,
                      command->slot, (struct slice){data, (size_t)got});
            command->output_unacked += (size_t)got;
            command->left_to_drain -= MIN(command->left_to_drain, (size_t)got);
        }
        if (got <= 0 || (command->exited && command->left_to_drain == 0))
            fd_close(fd);
    }
}

static void finish(struct agent_command *command)
{
    const struct guest_system *system = command->system;
    /*
     * Only a sync reveals a lost write, and writes are likely to be lost only while the host is
     * short of space.
     */
    const bool syncs_root = command->process.syncs || system->disks.host_lacks_space;
    const bool is_root_stored = !syncs_root || storage_sync_root(system);

    if (!storage_sync_volumes(system) || !is_root_stored) {
        command->failure_hint = FAILURE_HINT_DISK;
        command->wait_status = command->wait_status ? command->wait_status : W_EXITCODE(1, 0);
    }

    const int status = command->wait_status, signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    const char payload[] = {(char)(signal ? 128 + signal : WEXITSTATUS(status)), (char)signal,
                            (char)command->failure_hint};
    frame_add(command->out, FRAME_EXITED, command->slot, SLICE_OF_OBJECT(payload));
    fd_close(&command->process.streams[STDIN_FILENO]);
    fd_close(&command->process.terminal);
    buffer_free(&command->input);
    command->is_running = false;
}

void command_pump(struct agent_command *command, struct pollfd waits[3])
{
    int *streams = command->process.streams;

    flush_input(command);
    forward_output(command, STDERR_FILENO);
    forward_output(command, STDOUT_FILENO);
    if (command->exited && streams[STDOUT_FILENO] < 0 && streams[STDERR_FILENO] < 0) {
        finish(command);
        return;
    }
    if (buffer_size(&command->input) > 0)
        waits[STDIN_FILENO] = (struct pollfd){streams[STDIN_FILENO], POLLOUT, 0};
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO && command->output_unacked < FRAME_WINDOW;
         fd++)
        waits[fd] = (struct pollfd){streams[fd], POLLIN, 0};
}
