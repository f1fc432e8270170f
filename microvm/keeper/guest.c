#include "microvm/keeper/guest.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "microvm/keeper/exec/job.h"
#include "microvm/keeper/files/transfer_job.h"
#include "microvm/keeper/lifecycle.h"

#define CONSOLE_LINE_MAX (4 * KIB)
#define PANIC "Kernel panic"

void guest_report(struct keeper *keeper)
{
    for (size_t slot = 0; slot < FRAME_SLOTS; slot++)
        keeper->vm.execs[slot] = keeper->slots[slot] ? keeper->slots[slot]->report.exec : 0;

    const struct terms *limits = &keeper->spec.terms;
    const bool is_removed_now =
        keeper->vm.state == VM_ENDED && limits->ephemeral && !limits->keeps_work;
    if (!is_removed_now || keeper->client_count == 0)
        channel_send(&keeper->control, MESSAGE_VM_STATE, &keeper->vm);
}

void guest_end(struct keeper *keeper, enum reason reason, const char *detail)
{
    if (keeper->vm.state == VM_ENDED)
        return;
    if (keeper->stopping.has_begun) {
        reason = keeper->stopping.reason;
        detail = keeper->stopping.detail;
    }
    keeper->vm.state = VM_ENDED;
    keeper->vm.reason = reason;
    keeper->vm.ended_us = clock_wall_us();
    text_copy_printable(keeper->vm.detail, sizeof(keeper->vm.detail), slice_of(detail));
    stream_close(&keeper->agent);
    stream_close(&keeper->console);
    machine_stop(keeper->vmm, &keeper->running);
    fd_close(&keeper->disk);
    for (size_t i = 0; i < VOLUMES_MAX; i++)
        fd_close(&keeper->volumes[i]);
    life_stop(keeper);
    jobs_fail(keeper);
    guest_report(keeper);
    work_note_end(keeper);
}

/* A guest that reboots, as it does on a panic, makes its VMM exit with 0. */
static void note_end(struct keeper *keeper)
{
    const int status = machine_stop(keeper->vmm, &keeper->running);
    struct error detail = keeper->last_words;

    if (status != 0)
        error_format(&detail, "status %d%s%s", status, detail.text[0] ? ": " : "",
                     keeper->last_words.text);
    guest_end(keeper,
              keeper->vm.state == VM_BOOTING                           ? REASON_VM_FAILED
              : status == 0 && strstr(detail.text, PANIC)              ? REASON_GUEST_PANIC
              : status == 0                                            ? REASON_VM_STOPPED
              : cgroup_count_memory_kills(&keeper->running.gauges) > 0 ? REASON_OUT_OF_MEMORY
                                                                       : REASON_VMM_CRASH,
              detail.text);
}

/* A panic prints much after its cause, so the first line that names a cause is the one to keep. */
static void note_line(struct keeper *keeper, struct slice line)
{
    bool settled = strstr(keeper->last_words.text, PANIC) ||
                   strstr(keeper->last_words.text, AGENT_FATAL_PREFIX);

    if (!settled && line.size > 0)
        text_copy_printable(keeper->last_words.text, sizeof(keeper->last_words.text), line);
}

/* The console's end is the VMM's. */
static void on_console(void *owner, unsigned ready)
{
    struct keeper *keeper = owner;
    ssize_t got = stream_read(&keeper->console, &keeper->console_text, CONSOLE_LINE_MAX);

    (void)ready;
    for (struct slice line; slice_cut(buffer_slice(&keeper->console_text), '\n', &line, NULL);) {
        note_line(keeper, slice_trim(line));
        buffer_consume(&keeper->console_text, line.size + 1);
    }
    if (buffer_size(&keeper->console_text) >= CONSOLE_LINE_MAX)
        buffer_clear(&keeper->console_text);
    if (got <= 0 && got != -EAGAIN)
        note_end(keeper);
}

static void handle(struct keeper *keeper, const struct frame *frame)
{
    if (frame->kind == FRAME_DISK_USE)
        disk_limit_handle_use(keeper, frame->payload);
    else if (frame->kind != FRAME_PONG)
        job_handle_frame(keeper->slots[frame->slot], frame);
    else if (keeper->checker.pongs_due == 0)
        life_note_pong(keeper, frame->payload);
}

static int receive(struct keeper *keeper)
{
    ssize_t got = stream_read(&keeper->agent, &keeper->from_agent, 2 * FRAME_DATA_MAX);
    struct slice rest = buffer_slice(&keeper->from_agent);
    struct frame frame;
    int status = 0;

    while (keeper->vm.state != VM_ENDED &&
           (status = agent_checker_next_frame(&keeper->checker, &rest, &frame)) == 0)
        handle(keeper, &frame);
    buffer_consume(&keeper->from_agent, buffer_size(&keeper->from_agent) - rest.size);
    if (got <= 0 && got != -EAGAIN) /* the console says why */
        stream_close(&keeper->agent);
    return status == -EAGAIN ? 0 : status;
}

static void on_agent(void *owner, unsigned ready)
{
    struct keeper *keeper = owner;

    if (((ready & WATCH_READ) && receive(keeper) < 0) || keeper->to_agent.failed)
        guest_end(keeper, REASON_BAD_AGENT, NULL);
    if (stream_is_open(&keeper->agent))
        stream_want(&keeper->agent, stream_flush(&keeper->agent, &keeper->to_agent) == -EAGAIN
                                        ? WATCH_READ | WATCH_WRITE
                                        : WATCH_READ);
}

void guest_flush(struct keeper *keeper)
{
    if (stream_is_open(&keeper->agent))
        watch_wake(&keeper->agent.watch);
}

static int listen_to(struct keeper *keeper, struct stream *stream, int original,
                     watch_handler *handler)
{
    const int fd = fd_duplicate(original);

    stream_close(stream);
    if (fd < 0)
        return fd;
    stream_open(stream, keeper->loop, fd, handler, keeper);
    stream_want(stream, WATCH_READ);
    return 0;
}

int guest_attach(struct keeper *keeper)
{
    keeper->console_text.limit = 2 * CONSOLE_LINE_MAX;
    return listen_to(keeper, &keeper->agent, keeper->running.agent, on_agent) < 0
               ? -EMFILE
               : listen_to(keeper, &keeper->console, keeper->running.console, on_console);
}
