#include "microvm/keeper/exec/job.h"

#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/cursor.h"
#include "lib/base/text.h"

#define INPUT_MAX (16 * MIB)

enum {
    NO_SLOT = -1,
    STATUS_UNKNOWN = -1,
    FULL_RINGS_KEPT = 16, /* ended commands keep as much output as this many full rings */
};

static struct slot_credit *credit_of(const struct guest_job *job)
{
    return &job->table->agent->checker.slots[job->slot];
}

void job_send_frame(struct guest_job *job, enum frame_kind kind, uint64_t number, size_t width)
{
    if (job->slot == NO_SLOT && kind != FRAME_KILL)
        return;
    frame_add_number(&job->table->agent->output, kind, (unsigned)MAX(job->slot, 0), number, width);
    agent_connection_flush(job->table->agent);
}

static void wake_watchers(struct guest_job *job)
{
    LIST_EACH(link, &job->watchers)
        watch_wake(CONTAINER_OF(link, struct job_watcher, link)->watch);
}

static void erase_output(struct guest_job *job)
{
    for (size_t i = 0; i < ARRAY_SIZE(job->rings); i++) {
        job->table->output_size -= output_ring_kept_size(&job->rings[i]);
        output_ring_erase(&job->rings[i]);
    }
}

static void destroy(struct guest_job *job)
{
    list_remove(&job->link);
    erase_output(job);
    free(job);
}

static void report_end(struct guest_job *job)
{
    for (size_t i = 0; i < ARRAY_SIZE(job->rings); i++) {
        job->report.sizes[i] = job->rings[i].size;
        job->report.kept[i] = output_ring_kept_size(&job->rings[i]);
    }
    if (job->report.exec > 0)
        channel_send(job->table->control, MESSAGE_EXEC_ENDED, &job->report);
}

/* Bounds the number of ended commands and their kept output. The newest are kept. */
static void prune_ended_jobs(struct job_table *jobs)
{
    uint64_t count = 0, size = 0;

    for (struct list *link = jobs->commands.previous, *next; link && link != &jobs->commands;
         link = next) {
        struct guest_job *job = CONTAINER_OF(link, struct guest_job, link);
        const uint64_t kept = job->report.kept[0] + job->report.kept[1];
        next = link->previous;
        if (job->slot != NO_SLOT || !list_is_empty(&job->watchers))
            continue;
        if (++count > EXECS_KEPT_MAX) {
            destroy(job);
        } else if (kept > 0 && (size += kept) > FULL_RINGS_KEPT * jobs->ring_capacity) {
            erase_output(job);
            report_end(job);
        }
    }
}

static void end_job(struct guest_job *job)
{
    struct job_table *jobs = job->table;
    const bool ends_guest = job->ends_guest && jobs->spec->limits.ephemeral;

    if (job->slot != NO_SLOT)
        jobs->slots[job->slot] = NULL;
    job->slot = NO_SLOT;
    job->report.ended_us = clock_wall_us();
    timer_stop(&job->deadline);
    buffer_free(&job->input);
    report_end(job);
    wake_watchers(job);
    if (job->client)
        job->client->ended(job->client, &job->report);
    job->client = NULL;
    list_remove(&job->link);
    list_append(&jobs->commands, &job->link);
    if (job->report.exec == 0)
        destroy(job);
    prune_ended_jobs(jobs);
    jobs->calls->ended(jobs->owner);
    if (ends_guest)
        jobs->calls->guest_unneeded(jobs->owner, REASON_NONE);
}

static void fail_job(struct guest_job *job, enum reason reason, const char *detail)
{
    job->report.status = STATUS_UNKNOWN;
    job->report.reason = reason;
    TEXT_COPY(job->report.detail, slice_of(detail));
    end_job(job);
}

void job_send_input(struct guest_job *job)
{
    struct slot_credit *credit = credit_of(job);

    while (buffer_size(&job->input) > 0 && credit->input_unacked < FRAME_WINDOW) {
        const struct slice chunk = slice_head(
            buffer_slice(&job->input), MIN(FRAME_DATA_MAX, FRAME_WINDOW - credit->input_unacked));

        frame_add(&job->table->agent->output, FRAME_STDIN, (unsigned)job->slot, chunk);
        credit->input_unacked += chunk.size;
        buffer_consume(&job->input, chunk.size);
        agent_connection_flush(job->table->agent);
    }
    if (job->input_is_complete && !job->has_sent_eof && buffer_size(&job->input) == 0) {
        job->has_sent_eof = true;
        job_send_frame(job, FRAME_CLOSE, STDIN_FILENO, 1);
    }
}

void job_return_credit(struct guest_job *job)
{
    if (credit_of(job)->output_unacked < FRAME_CREDIT_MIN)
        return;
    job_send_frame(job, FRAME_CREDIT, credit_of(job)->output_unacked, 4);
    credit_of(job)->output_unacked = 0;
}

void job_kill(struct guest_job *job, enum reason reason)
{
    job_send_frame(job, FRAME_KILL, job->report.exec, 4);
    if (job->slot == NO_SLOT || job->report.reason != REASON_NONE)
        return;
    job->report.reason = reason;
    job_return_credit(job);
    timer_start(&job->deadline, job->table->kill_wait_ms);
}

void job_abandon(struct guest_job *job)
{
    struct job_table *jobs = job->table;

    job->client = NULL;
    job_kill(job, REASON_KILLED);
    /* An ephemeral guest is stopped without waiting for its agent to confirm the kill. */
    if (jobs->spec->limits.ephemeral)
        jobs->calls->guest_unneeded(jobs->owner, REASON_KILLED);
}

/* The first expiry is the job's timeout. A later one means that the job has survived a kill. */
static void on_deadline(void *owner)
{
    struct guest_job *job = owner;

    if (job->report.reason == REASON_NONE)
        job_kill(job, REASON_TIMEOUT);
    else if (!job->table->calls->kill_ignored(job->table->owner))
        timer_start(&job->deadline, job->table->kill_wait_ms);
}

/* Under process isolation only the host's cgroup knows about OOM kills and refused forks. */
static enum reason find_failure_reason(const struct guest_job *job, enum failure_hint hint)
{
    static const enum reason reasons[FAILURE_HINT_COUNT] = {
        [FAILURE_HINT_MEMORY] = REASON_OUT_OF_MEMORY,
        [FAILURE_HINT_PROCESSES] = REASON_PROCESS_LIMIT,
        [FAILURE_HINT_DISK] = REASON_DISK_FULL,
    };
    const struct cgroup_files *cgroup_files = job->table->cgroup_files;

    if (job->report.status == 0)
        return REASON_NONE;
    if (cgroup_count_memory_kills(cgroup_files) > job->memory_kills)
        return REASON_OUT_OF_MEMORY;
    if (cgroup_count_refused_forks(cgroup_files) > job->refused_forks)
        return REASON_PROCESS_LIMIT;
    return reasons[hint];
}

static bool has_too_much_output(const struct job_table *jobs)
{
    return jobs->output_size > jobs->output_max;
}

/* Drops the output of ended commands, oldest first, and then the writer's own. */
static void make_room_for_output(struct guest_job *writer)
{
    struct job_table *jobs = writer->table;

    LIST_EACH(link, &jobs->commands) {
        struct guest_job *job = CONTAINER_OF(link, struct guest_job, link);
        if (!has_too_much_output(jobs))
            return;
        if (job->slot == NO_SLOT && job->report.kept[0] + job->report.kept[1] > 0) {
            erase_output(job);
            report_end(job);
        }
    }
    if (has_too_much_output(jobs))
        erase_output(writer);
}

static void take_output(struct guest_job *job, int descriptor, struct slice data)
{
    struct output_ring *ring = &job->rings[descriptor - 1];

    if (ring->capacity > 0)
        make_room_for_output(job);
    job->table->output_size -= output_ring_kept_size(ring);
    output_ring_append(ring, data);
    job->table->output_size += output_ring_kept_size(ring);
    wake_watchers(job);
    if (job->client)
        job->client->output(job->client, descriptor, data);
    if (!job->client || job->report.reason != REASON_NONE)
        job_return_credit(job);
}

void jobs_handle_frame(struct job_table *jobs, const struct agent_frame *frame)
{
    struct guest_job *job = jobs->slots[frame->slot];
    struct cursor payload = cursor_over(frame->payload);

    if (frame->kind == FRAME_EXITED) {
        job->report.status = cursor_u8(&payload);
        job->report.signal = cursor_u8(&payload);
        if (job->report.reason == REASON_NONE)
            job->report.reason = find_failure_reason(job, cursor_u8(&payload));
        end_job(job);
    } else if (frame->kind == FRAME_CREDIT) {
        job_send_input(job);
        if (job->client && job->client->consumed)
            job->client->consumed(job->client, cursor_u32(&payload));
    } else {
        take_output(job, frame->kind == FRAME_STDOUT ? STDOUT_FILENO : STDERR_FILENO,
                    frame->payload);
    }
}

static bool needs_sync(const struct job_table *jobs, const struct job_options *options)
{
    const struct runtime_limits *limits = &jobs->spec->limits;

    return !options->only_reads && !jobs->spec->is_rescue &&
           (limits->keeps_work || !limits->ephemeral);
}

static int send_start(struct guest_job *job, const json_t *request,
                      const struct job_options *options, struct error *error)
{
    struct job_table *jobs = job->table;
    CLEANUP(buffer_free) struct buffer encoded = BUFFER_UP_TO(FRAME_PAYLOAD_MAX);
    int slot = 0;

    while (slot < FRAME_SLOTS && jobs->slots[slot])
        slot++;
    if (slot == FRAME_SLOTS)
        return FAIL(error, -EBUSY, "a sandbox runs up to %d commands and transfers at once",
                    FRAME_SLOTS);
    buffer_add_integer(&encoded, options->exec, 4);
    buffer_add_integer(&encoded, options->flags | (needs_sync(jobs, options) ? START_WITH_SYNC : 0),
                       1);
    if (exec_encode(request, &encoded, error) < 0)
        return -EINVAL;
    if (!options->skips_admission && jobs->calls->admit(jobs->owner, error) < 0)
        return -EBUSY;
    job->slot = slot;
    jobs->slots[slot] = job;
    jobs->calls->started(jobs->owner);
    *credit_of(job) = (struct slot_credit){.is_open = true};
    frame_add(&jobs->agent->output, FRAME_START, (unsigned)slot, buffer_slice(&encoded));
    agent_connection_flush(jobs->agent);
    if (options->timeout_ms > 0)
        timer_start(&job->deadline, options->timeout_ms);
    return 0;
}

/* An ephemeral guest ends with its attached client, so nobody could fetch the output later. */
struct guest_job *job_start(struct job_table *jobs, const json_t *request,
                            const struct job_options *options, struct job_client *client)
{
    const bool keeps_output = options->exec > 0 && !(client && jobs->spec->limits.ephemeral);
    const uint64_t kept = keeps_output ? MIN(jobs->ring_capacity, jobs->spec->disk / 8) : 0;
    struct guest_job *job = malloc(sizeof(*job));
    struct error error = {0};

    INVARIANT(job);
    *job = (struct guest_job){
        .table = jobs,
        .slot = NO_SLOT,
        .report = {.exec = options->exec},
        .ends_guest = options->exec > 0 && !options->keeps_guest,
        .memory_kills = cgroup_count_memory_kills(jobs->cgroup_files),
        .refused_forks = cgroup_count_refused_forks(jobs->cgroup_files),
        .input = BUFFER_UP_TO(INPUT_MAX),
        .rings = {output_ring_new(options->exec, "stdout", kept),
                  output_ring_new(options->exec, "stderr", kept)},
        .client = client,
    };
    timer_init(&job->deadline, jobs->loop, on_deadline, job);
    if (options->exec > 0)
        list_append(&jobs->commands, &job->link);
    if (send_start(job, request, options, &error) == 0)
        return job;
    fail_job(job, error.reason ? error.reason : REASON_BUSY, error.text);
    return NULL;
}

struct guest_job *jobs_find(struct job_table *jobs, uint64_t exec)
{
    LIST_EACH(link, &jobs->commands)
        if (CONTAINER_OF(link, struct guest_job, link)->report.exec == exec)
            return CONTAINER_OF(link, struct guest_job, link);
    return NULL;
}

bool jobs_are_running(const struct job_table *jobs)
{
    for (size_t slot = 0; slot < FRAME_SLOTS; slot++)
        if (jobs->slots[slot])
            return true;
    return false;
}

void jobs_list_running(const struct job_table *jobs, uint32_t execs[FRAME_SLOTS])
{
    for (size_t slot = 0; slot < FRAME_SLOTS; slot++)
        execs[slot] = jobs->slots[slot] ? jobs->slots[slot]->report.exec : 0;
}

void jobs_fail_all(struct job_table *jobs, enum reason reason, const char *detail)
{
    for (size_t slot = 0; slot < FRAME_SLOTS; slot++)
        if (jobs->slots[slot])
            fail_job(jobs->slots[slot], reason, detail);
}

void jobs_report_ended(struct job_table *jobs)
{
    LIST_EACH(link, &jobs->commands)
        if (CONTAINER_OF(link, struct guest_job, link)->slot == NO_SLOT)
            report_end(CONTAINER_OF(link, struct guest_job, link));
}

void jobs_add_client(struct job_table *jobs)
{
    jobs->client_count++;
}

void jobs_remove_client(struct job_table *jobs)
{
    jobs->client_count--;
    jobs->calls->client_left(jobs->owner);
}
