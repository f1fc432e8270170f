#include "microvm/keeper/guest.h"

#include <signal.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/hash.h"
#include "lib/base/process.h"
#include "lib/base/text.h"
#include "lib/ipc/keeper.h"
#include "lib/ipc/yard.h"
#include "microvm/keeper/session.h"

#define CONSOLE_LINE_MAX (4 * KIB)
/* An honest agent reads all the time, so this much unread is a sign of a dishonest one. */
#define TO_AGENT_MAX (32 * MIB)

enum {
    UNUSED_WAIT_MS = 60000
};

void guest_report(struct keeper *keeper)
{
    if (keeper->vm.state != VM_ENDED || keeper->session_count == 0)
        channel_send(&keeper->control, MESSAGE_VM_STATE, &keeper->vm);
}

void guest_end(struct keeper *keeper, enum reason reason, const char *detail)
{
    if (keeper->vm.state == VM_ENDED)
        return;
    keeper->vm.state = VM_ENDED;
    keeper->vm.reason = reason;
    text_copy_printable(keeper->vm.detail, sizeof(keeper->vm.detail), slice_of(detail));
    if (keeper->vmm > 0 && kill(keeper->vmm, SIGKILL) == 0)
        process_wait(keeper->vmm);
    timer_stop(&keeper->deadline);
    stream_close(&keeper->agent);
    stream_close(&keeper->console);
    for (size_t slot = 0; slot < FRAME_SLOTS; slot++)
        if (keeper->sessions[slot])
            session_fail(keeper->sessions[slot], reason, keeper->vm.detail);
    guest_report(keeper);
}

/* A panic prints much after its cause, so the first line that names a cause is the one to keep. */
static void note_line(struct keeper *keeper, struct slice line)
{
    bool settled = strstr(keeper->last_words.text, "Kernel panic") ||
                   strstr(keeper->last_words.text, AGENT_COMPLAINT);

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
        guest_end(keeper, keeper->vm.state == VM_READY ? REASON_VM_STOPPED : REASON_VM_FAILED,
                  keeper->last_words.text);
}

static void configure(struct keeper *keeper)
{
    static const uint8_t gateway_mac[] = {YARD_GATEWAY_MAC};
    char storage[256], seed[FRAME_SEED_SIZE];
    struct buffer settings = BUFFER_IN(storage);

    random_fill(seed, sizeof(seed));
    buffer_add_integer(&settings, keeper->request.address, 4);
    buffer_add_integer(&settings, keeper->gateway_address, 4);
    buffer_add(&settings, SLICE_OF_OBJECT(gateway_mac));
    buffer_add_integer(&settings, clock_wall_us(), 8);
    buffer_add(&settings, SLICE_OF_OBJECT(seed));
    buffer_add_prefixed(&settings, slice_of(keeper->request.identity.name), 4);
    frame_add(&keeper->to_agent, FRAME_CONFIGURE, 0, buffer_slice(&settings));
    buffer_add(&keeper->to_agent, buffer_slice(&keeper->furnishings));
    buffer_free(&keeper->furnishings);
}

static void handle(struct keeper *keeper, const struct frame *frame)
{
    if (frame->kind == FRAME_HELLO) {
        configure(keeper);
    } else if (frame->kind == FRAME_READY) {
        keeper->vm.state = VM_READY;
        keeper->last_words.text[0] = '\0';
        timer_stop(&keeper->deadline);
        if (keeper->request.ephemeral)
            timer_start(&keeper->deadline, UNUSED_WAIT_MS);
        guest_report(keeper);
    } else {
        session_handle(keeper->sessions[frame->slot], frame);
    }
}

static int receive(struct keeper *keeper)
{
    ssize_t got = stream_read(&keeper->agent, &keeper->from_agent, 2 * FRAME_DATA_MAX);
    struct slice rest = buffer_slice(&keeper->from_agent);
    struct frame frame;
    int status = 0;

    while (keeper->vm.state != VM_ENDED &&
           (status = dialogue_next(&keeper->dialogue, &rest, &frame)) == 0)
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

static void on_deadline(void *owner)
{
    struct keeper *keeper = owner;
    struct error why;

    error_format(&why, "it was not up after %d s%s%s", VM_BOOT_WAIT_MS / 1000,
                 keeper->last_words.text[0] ? "; it last said: " : "", keeper->last_words.text);
    if (keeper->vm.state == VM_BOOTING)
        guest_end(keeper, REASON_VM_FAILED, why.text);
    else
        guest_end(keeper, REASON_VM_STOPPED, "no command was started in it");
}

int guest_attach(struct keeper *keeper, const struct running_machine *running)
{
    keeper->vmm = running->pid;
    keeper->from_agent = BUFFER_UP_TO(4 * FRAME_DATA_MAX);
    keeper->to_agent = BUFFER_UP_TO(TO_AGENT_MAX);
    keeper->console_text = BUFFER_UP_TO(2 * CONSOLE_LINE_MAX);
    stream_open(&keeper->agent, keeper->loop, running->agent, on_agent, keeper);
    stream_open(&keeper->console, keeper->loop, running->console, on_console, keeper);
    stream_want(&keeper->agent, WATCH_READ);
    stream_want(&keeper->console, WATCH_READ);
    timer_init(&keeper->deadline, keeper->loop, on_deadline, keeper);
    timer_start(&keeper->deadline, VM_BOOT_WAIT_MS);

    int status = fd_set_blocking(running->agent, false);
    return status < 0 ? status : fd_set_blocking(running->console, false);
}
