#include "microvm/keeper/exec/job.h"

#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/cursor.h"
#include "lib/base/text.h"
#include "microvm/keeper/guest.h"
#include "microvm/keeper/lifecycle.h"
#include "microvm/keeper/disk_stall.h"
#include "microvm/keeper/files/transfer_job.h"

#define INPUT_MAX (16 * MIB)

enum {
    NO_SLOT = -1,
    STATUS_UNKNOWN = -1,
    TAPES_KEPT = 16, /* as much as so many full ones, of the commands that have ended */
};

static struct account *account_of(const struct job *job)
{
    return &job->keeper->dialogue.slots[job->slot];
}

void job_tell(struct job *job, enum frame_kind kind, uint64_t number, size_t width)
{
    if (job->slot == NO_SLOT && kind != FRAME_KILL)
        return;
    frame_add_number(&job->keeper->to_agent, kind, (unsigned)MAX(job->slot, 0), number, width);
    guest_flush(job->keeper);
}

static void wake_watchers(struct job *job)
{
    LIST_EACH(link, &job->watchers)
        watch_wake(CONTAINER_OF(link, struct job_watcher, link)->watch);
}

static void erase_output(struct job *job)
{
    for (size_t i = 0; i < ARRAY_SIZE(job->tapes); i++) {
        job->keeper->output_size -= tape_kept_size(&job->tapes[i]);
        tape_erase(&job->tapes[i]);
    }
}

static void destroy(struct job *job)
{
    list_remove(&job->link);
    erase_output(job);
    free(job);
}

static void report(struct job *job)
{
    for (size_t i = 0; i < ARRAY_SIZE(job->tapes); i++) {
        job->report.sizes[i] = job->tapes[i].size;
        job->report.kept[i] = tape_kept_size(&job->tapes[i]);
    }
    if (job->report.exec > 0)
        channel_send(&job->keeper->control, MESSAGE_EXEC_ENDED, &job->report);
}

/* Those that ended last come first. */
static void forget_old_jobs(struct keeper *keeper)
{
    uint64_t count = 0, size = 0;

    for (struct list *link = keeper->jobs.previous, *next; link && link != &keeper->jobs;
         link = next) {
        struct job *job = CONTAINER_OF(link, struct job, link);
        const uint64_t kept = job->report.kept[0] + job->report.kept[1];
        next = link->previous;
        if (job->slot != NO_SLOT || !list_is_empty(&job->watchers))
            continue;
        if (++count > EXECS_KEPT) {
            destroy(job);
        } else if (kept > 0 && (size += kept) > TAPES_KEPT * keeper->output_max) {
            erase_output(job);
            report(job);
        }
    }
}

static void end(struct job *job)
{
    struct keeper *keeper = job->keeper;
    const bool ends_guest = job->ends_guest && keeper->plan.terms.ephemeral;

    if (job->slot != NO_SLOT)
        keeper->slots[job->slot] = NULL;
    job->slot = NO_SLOT;
    job->report.ended_us = clock_wall_us();
    timer_stop(&job->deadline);
    buffer_free(&job->input);
    report(job);
    wake_watchers(job);
    if (job->client)
        job->client->ended(job->client, &job->report);
    job->client = NULL;
    list_remove(&job->link);
    list_append(&keeper->jobs, &job->link);
    if (job->report.exec == 0)
        destroy(job);
    forget_old_jobs(keeper);
    life_note_use(keeper);
    if (ends_guest)
        work_stop_guest(keeper, REASON_NONE, NULL);
}

static void fail(struct job *job, enum reason reason, const char *detail)
{
    job->report.status = STATUS_UNKNOWN;
    job->report.reason = reason;
    TEXT_COPY(job->report.detail, slice_of(detail));
    end(job);
}

void job_pass_input(struct job *job)
{
    struct account *account = account_of(job);
    struct slice piece;

    while ((piece = slice_head(buffer_slice(&job->input),
                               MIN(FRAME_DATA_MAX, FRAME_WINDOW - account->input_unpaid)))
               .size > 0) {
        frame_add(&job->keeper->to_agent, FRAME_STDIN, (unsigned)job->slot, piece);
        account->input_unpaid += piece.size;
        buffer_consume(&job->input, piece.size);
        guest_flush(job->keeper);
    }
    if (job->input_ends && !job->input_ended && buffer_size(&job->input) == 0) {
        job->input_ended = true;
        job_tell(job, FRAME_CLOSE, STDIN_FILENO, 1);
    }
}

void job_pay(struct job *job)
{
    if (account_of(job)->output_unpaid < FRAME_CREDIT_MIN)
        return;
    job_tell(job, FRAME_CREDIT, account_of(job)->output_unpaid, 4);
    account_of(job)->output_unpaid = 0;
}

void job_kill(struct job *job, enum reason reason)
{
    job_tell(job, FRAME_KILL, job->report.exec, 4);
    if (job->slot == NO_SLOT || job->report.reason != REASON_NONE)
        return;
    job->report.reason = reason;
    job_pay(job);
    timer_start(&job->deadline, job->keeper->hang_ms);
}

/* A guest that does not end a command when told to is ended itself. */
static void on_deadline(void *owner)
{
    struct job *job = owner;

    if (job->report.reason == REASON_NONE)
        job_kill(job, REASON_TIMEOUT);
    else if (job->keeper->vm.state == VM_READY && !disk_is_stalled())
        guest_end(job->keeper, REASON_GUEST_HANG, "a command outlived its killing");
    else
        timer_start(&job->deadline, job->keeper->hang_ms);
}

/* Under process isolation it is the host that knows of memory and processes. */
static enum reason explain(const struct job *job, enum trouble trouble)
{
    static const enum reason reasons[TROUBLE_COUNT] = {
        [TROUBLE_MEMORY] = REASON_OUT_OF_MEMORY,
        [TROUBLE_PROCESSES] = REASON_PROCESS_LIMIT,
        [TROUBLE_DISK] = REASON_DISK_FULL,
    };
    const struct cgroup_gauges *gauges = &job->keeper->running.gauges;

    return job->report.status == 0                                   ? REASON_NONE
           : cgroup_count_memory_kills(gauges) > job->memory_kills   ? REASON_OUT_OF_MEMORY
           : cgroup_count_refused_forks(gauges) > job->refused_forks ? REASON_PROCESS_LIMIT
                                                                     : reasons[trouble];
}

static bool has_too_much_output(const struct keeper *keeper)
{
    return keeper->output_size > keeper->disk_limit.output_max;
}

/* The output of the commands that ended first goes first, and then this one's own. */
static void make_room_for_output(struct job *writer)
{
    struct keeper *keeper = writer->keeper;

    LIST_EACH(link, &keeper->jobs) {
        struct job *job = CONTAINER_OF(link, struct job, link);
        if (!has_too_much_output(keeper))
            return;
        if (job->slot == NO_SLOT && job->report.kept[0] + job->report.kept[1] > 0) {
            erase_output(job);
            report(job);
        }
    }
    if (has_too_much_output(keeper))
        erase_output(writer);
}

static void take_output(struct job *job, int descriptor, struct slice data)
{
    struct tape *tape = &job->tapes[descriptor - 1];

    if (tape->capacity > 0)
        make_room_for_output(job);
    job->keeper->output_size -= tape_kept_size(tape);
    tape_append(tape, data);
    job->keeper->output_size += tape_kept_size(tape);
    wake_watchers(job);
    if (job->client)
        job->client->output(job->client, descriptor, data);
    if (!job->client || job->report.reason != REASON_NONE)
        job_pay(job);
}

void job_handle(struct job *job, const struct frame *frame)
{
    struct cursor payload = cursor_over(frame->payload);

    if (frame->kind == FRAME_EXITED) {
        job->report.status = cursor_u8(&payload);
        job->report.signal = cursor_u8(&payload);
        if (job->report.reason == REASON_NONE)
            job->report.reason = explain(job, cursor_u8(&payload));
        end(job);
    } else if (frame->kind == FRAME_CREDIT) {
        job_pass_input(job);
        if (job->client)
            job->client->consumed(job->client, cursor_u32(&payload));
    } else {
        take_output(job, frame->kind == FRAME_STDOUT ? STDOUT_FILENO : STDERR_FILENO,
                    frame->payload);
    }
}

static bool needs_sync(const struct keeper *keeper, const struct job_wishes *wishes)
{
    const struct terms *terms = &keeper->plan.terms;

    return !wishes->only_reads && !keeper->plan.is_rescue &&
           (terms->keeps_work || !terms->ephemeral);
}

static int launch(struct job *job, const json_t *request, const struct job_wishes *wishes,
                  struct error *error)
{
    struct keeper *keeper = job->keeper;
    CLEANUP(buffer_free) struct buffer encoded = BUFFER_UP_TO(FRAME_PAYLOAD_MAX);
    int slot = 0;

    while (slot < FRAME_SLOTS && keeper->slots[slot])
        slot++;
    if (slot == FRAME_SLOTS)
        return FAIL(error, -EBUSY, "a sandbox runs up to %d commands and transfers at once",
                    FRAME_SLOTS);
    if (keeper->vm.state == VM_PAUSED)
        return FAIL(error, -EBUSY, "the sandbox is paused");
    buffer_add_integer(&encoded, wishes->exec, 4);
    buffer_add_integer(&encoded, wishes->flags | (needs_sync(keeper, wishes) ? START_WITH_SYNC : 0),
                       1);
    if (exec_encode(request, &encoded, error) < 0 || life_enter(keeper, VM_READY, error) < 0)
        return -EINVAL;
    job->slot = slot;
    keeper->slots[slot] = job;
    disk_limit_update(keeper);
    *account_of(job) = (struct account){.is_open = true};
    frame_add(&keeper->to_agent, FRAME_START, (unsigned)slot, buffer_slice(&encoded));
    guest_flush(keeper);
    if (wishes->timeout_ms > 0)
        timer_start(&job->deadline, wishes->timeout_ms);
    life_note_use(keeper);
    return 0;
}

/* Nobody can come back for the output of a guest that goes with its client. */
struct job *job_start(struct keeper *keeper, const json_t *request, const struct job_wishes *wishes,
                      struct job_client *client)
{
    const bool keeps_output = wishes->exec > 0 && !(client && keeper->plan.terms.ephemeral);
    const uint64_t kept = keeps_output ? MIN(keeper->output_max, keeper->plan.disk / 8) : 0;
    struct job *job = malloc(sizeof(*job));
    struct error error;

    INVARIANT(job);
    *job = (struct job){
        .keeper = keeper,
        .slot = NO_SLOT,
        .report = {.exec = wishes->exec},
        .ends_guest = wishes->exec > 0 && !wishes->keeps_guest,
        .memory_kills = cgroup_count_memory_kills(&keeper->running.gauges),
        .refused_forks = cgroup_count_refused_forks(&keeper->running.gauges),
        .input = BUFFER_UP_TO(INPUT_MAX),
        .tapes = {tape_new(wishes->exec, "stdout", kept), tape_new(wishes->exec, "stderr", kept)},
        .client = client,
    };
    timer_init(&job->deadline, keeper->loop, on_deadline, job);
    if (wishes->exec > 0)
        list_append(&keeper->jobs, &job->link);
    if (launch(job, request, wishes, &error) == 0)
        return job;
    fail(job, keeper->vm.state == VM_ENDED ? REASON_VM_STOPPED : REASON_BUSY, error.text);
    return NULL;
}

struct job *jobs_find(struct keeper *keeper, uint64_t exec)
{
    LIST_EACH(link, &keeper->jobs)
        if (CONTAINER_OF(link, struct job, link)->report.exec == exec)
            return CONTAINER_OF(link, struct job, link);
    return NULL;
}

bool jobs_are_running(const struct keeper *keeper)
{
    for (size_t slot = 0; slot < FRAME_SLOTS; slot++)
        if (keeper->slots[slot])
            return true;
    return false;
}

void jobs_fail(struct keeper *keeper)
{
    for (size_t slot = 0; slot < FRAME_SLOTS; slot++)
        if (keeper->slots[slot])
            fail(keeper->slots[slot], keeper->vm.reason ? keeper->vm.reason : REASON_VM_STOPPED,
                 keeper->vm.detail);
}

void jobs_report(struct keeper *keeper)
{
    LIST_EACH(link, &keeper->jobs)
        if (CONTAINER_OF(link, struct job, link)->slot == NO_SLOT)
            report(CONTAINER_OF(link, struct job, link));
}

void jobs_lose_client(struct keeper *keeper)
{
    keeper->client_count--;
    if (keeper->vm.state == VM_ENDED && keeper->plan.terms.ephemeral)
        guest_report(keeper);
}
