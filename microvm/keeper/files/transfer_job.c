#include "microvm/keeper/files/transfer_job.h"

#include <unistd.h>

#include "lib/base/cursor.h"
#include "lib/base/text.h"
#include "microvm/keeper/boot/guest_config.h"
#include "microvm/keeper/disk_stall.h"
#include "microvm/keeper/guest.h"
#include "microvm/keeper/lifecycle.h"

#define RUN_AGENT_COPY "chmod 700 \"$0\" && exec \"$0\" \"$@\""
#define STOP_ORDERS_SIZE_MAX (64 * KIB)

enum {
    TRANSFER_WAIT_MS = 3600000
};

/* A transfer that has no client of the API's. */
struct own_transfer {
    struct job_client calls;
    struct keeper *keeper;
    uint64_t serial;
    char said[2][400]; /* on stdout and stderr */
};

struct guest_job *transfer_job_start(struct keeper *keeper, const json_t *request,
                                     struct job_client *client)
{
    json_t *command = json_object_get(request, "command");
    const struct slice kind = json_slice(json_array_get(command, 0));
    struct job_options options = {
        .flags = START_TRANSFER,
        .timeout_ms = TRANSFER_WAIT_MS,
        .keeps_guest = true,
        .only_reads = !slice_is_among(kind, "write unpack place fill update"),
    };

    if (!work_needs_new_agent(keeper) ||
        !slice_is_among(kind, "manifest fingerprint collect update sync"))
        return job_start(keeper, request, &options, client);

    CLEANUP(json_release)
    json_t *through_copy =
        json_pack("{s[ssssss] ss}", "command", "sh", "-c", RUN_AGENT_COPY, AGENT_COPY_PATH,
                  AGENT_TRANSFERRING, json_text(request, "user"), "user", "root");
    json_array_extend(json_object_get(through_copy, "command"), command);
    options.flags = 0;
    return job_start(keeper, through_copy, &options, client);
}

static void on_output(struct job_client *calls, int descriptor, struct slice data)
{
    struct own_transfer *transfer = CONTAINER_OF(calls, struct own_transfer, calls);
    char *said = transfer->said[descriptor == STDERR_FILENO];
    const size_t used = strlen(said);

    text_copy_printable(said + used, sizeof(transfer->said[0]) - used, slice_trim(data));
}

static void on_consumed(struct job_client *calls, size_t size)
{
    (void)calls;
    (void)size;
}

static void start_own_transfer(struct keeper *keeper, uint64_t serial, const json_t *request,
                               void (*ended)(struct job_client *, const struct exec_message *))
{
    struct own_transfer *transfer = calloc(1, sizeof(*transfer));

    INVARIANT(transfer);
    transfer->calls = (struct job_client){on_output, on_consumed, ended};
    transfer->keeper = keeper;
    transfer->serial = serial;

    struct guest_job *job = transfer_job_start(keeper, request, &transfer->calls);
    if (job) {
        job->input_ends = true;
        job_send_input(job);
    }
}

static void answer_with_fingerprint(struct job_client *calls, const struct exec_message *report)
{
    CLEANUP(free_pointer)
    struct own_transfer *transfer = CONTAINER_OF(calls, struct own_transfer, calls);
    struct order_done_message done = {.serial = transfer->serial};
    const char *error_text = transfer->said[1][0] ? transfer->said[1] : report->detail;

    if (report->status != 0)
        done.status = FAIL(&done.error, -EBUSY, "%s",
                           error_text[0] ? error_text : reason_describe(report->reason)->meaning);
    else if (slice_to_number(slice_of(transfer->said[0]), 16, UINT64_MAX, &done.size) < 0)
        done.status = FAIL(&done.error, -EBADMSG, "the guest's answer is not valid");
    channel_send(&transfer->keeper->control, MESSAGE_ORDER_DONE, &done);
}

void work_take_fingerprint(struct keeper *keeper, uint64_t serial, const json_t *request)
{
    start_own_transfer(keeper, serial, request, answer_with_fingerprint);
}

static void on_stop_deadline(void *owner)
{
    struct keeper *keeper = owner;

    if (!keeper->stopping.has_synced && keeper->vm.state != VM_ENDED && disk_is_stalled())
        timer_start(&keeper->stopping.deadline, STOP_SYNC_WAIT_MS);
    else
        guest_end(keeper, REASON_NONE, NULL);
}

/* Not at once, since the job that has ended is still in use. */
static void on_synced(struct job_client *calls, const struct exec_message *report)
{
    CLEANUP(free_pointer)
    struct own_transfer *transfer = CONTAINER_OF(calls, struct own_transfer, calls);

    (void)report;
    transfer->keeper->stopping.has_synced = true;
    timer_start(&transfer->keeper->stopping.deadline, 0);
}

void work_stop_guest(struct keeper *keeper, enum reason reason, const char *detail)
{
    struct stopping *stopping = &keeper->stopping;

    if (stopping->has_begun)
        return;
    if (!keeper->spec.terms.keeps_work || keeper->spec.isolation != ISOLATION_MICROVM ||
        life_enter(keeper, VM_READY, &(struct error){0}) < 0) {
        guest_end(keeper, reason, detail);
        return;
    }

    CLEANUP(json_release) json_t *request = json_pack("{s[s]}", "command", "sync");
    timer_init(&stopping->deadline, keeper->loop, on_stop_deadline, keeper);
    timer_start(&stopping->deadline, STOP_SYNC_WAIT_MS);
    /* The copy of the agent would be frozen with the commands. */
    if (!work_needs_new_agent(keeper))
        frame_add_number(&keeper->to_agent, FRAME_FREEZE, 0, true, 1);
    start_own_transfer(keeper, 0, request, on_synced);
    stopping->has_begun = true;
    stopping->reason = reason;
    stopping->detail = detail;
    stopping->orders = BUFFER_UP_TO(STOP_ORDERS_SIZE_MAX);
}

bool work_answer_at_end(struct keeper *keeper, uint64_t serial)
{
    if (keeper->vm.state == VM_ENDED)
        return false;
    buffer_add_integer(&keeper->stopping.orders, serial, sizeof(serial));
    return !keeper->stopping.orders.failed;
}

void work_note_end(struct keeper *keeper)
{
    struct cursor serials = cursor_over(buffer_slice(&keeper->stopping.orders));

    while (cursor_more(&serials))
        channel_send(&keeper->control, MESSAGE_ORDER_DONE,
                     &(struct order_done_message){.serial = cursor_integer(&serials, 8)});
    buffer_free(&keeper->stopping.orders);
}
