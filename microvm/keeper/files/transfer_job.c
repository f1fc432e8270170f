#include "microvm/keeper/files/transfer_job.h"

#include <unistd.h>

#include "lib/base/text.h"
#include "microvm/keeper/guest/old_agent.h"
#include "microvm/protocol/agent_environment.h"

#define RUN_AGENT_COPY "chmod 700 \"$0\" && exec \"$0\" \"$@\""

enum {
    TRANSFER_WAIT_MS = 3600000
};

/* A transfer whose output goes to the keeper itself, and not to a client's socket. */
struct internal_transfer {
    struct job_client client;
    char output[400], error_text[400];

    /* For a fingerprint. */
    struct channel *control;
    uint64_t serial;

    /* For the final sync. */
    void (*done)(void *owner);
    void *owner;
};

unsigned transfer_job_traits(const json_t *request)
{
    static const struct {
        const char *name;
        unsigned traits;
    } kinds[] = {
        {"write", TRANSFER_WRITES},
        {"pack", TRANSFER_SENDS_ARCHIVE | TRANSFER_HAS_TOP_ENTRY},
        {"choose", TRANSFER_SENDS_ARCHIVE},
        {"unpack", TRANSFER_WRITES | TRANSFER_RECEIVES_ARCHIVE},
        {"place", TRANSFER_WRITES | TRANSFER_RECEIVES_ARCHIVE},
        {"fill", TRANSFER_WRITES | TRANSFER_RECEIVES_ARCHIVE},
        {"manifest", TRANSFER_NEEDS_NEW_AGENT},
        {"fingerprint", TRANSFER_NEEDS_NEW_AGENT},
        {"collect", TRANSFER_SENDS_ARCHIVE | TRANSFER_KEEPS_ALL_LINKS | TRANSFER_NEEDS_NEW_AGENT},
        {"update", TRANSFER_WRITES | TRANSFER_RECEIVES_ARCHIVE | TRANSFER_NEEDS_NEW_AGENT},
        {"sync", TRANSFER_NEEDS_NEW_AGENT},
    };
    const struct slice name = json_slice(json_array_get(json_object_get(request, "command"), 0));

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (slice_is(name, kinds[i].name))
            return kinds[i].traits;
    return 0;
}

static struct guest_job *start(struct job_table *jobs, const json_t *request, bool skips_admission,
                               struct job_client *client)
{
    const unsigned traits = transfer_job_traits(request);
    struct job_options options = {
        .flags = START_TRANSFER,
        .timeout_ms = TRANSFER_WAIT_MS,
        .keeps_guest = true,
        .only_reads = !(traits & TRANSFER_WRITES),
        .skips_admission = skips_admission,
    };

    if (!(traits & TRANSFER_NEEDS_NEW_AGENT) || !guest_has_old_agent(jobs->spec))
        return job_start(jobs, request, &options, client);

    CLEANUP(json_release)
    json_t *through_copy =
        json_pack("{s[ssssss] ss}", "command", "sh", "-c", RUN_AGENT_COPY, AGENT_COPY_PATH,
                  AGENT_TRANSFERRING, json_text(request, "user"), "user", "root");
    json_array_extend(json_object_get(through_copy, "command"),
                      json_object_get(request, "command"));
    options.flags = 0;
    return job_start(jobs, through_copy, &options, client);
}

struct guest_job *transfer_job_start(struct job_table *jobs, const json_t *request,
                                     struct job_client *client)
{
    return start(jobs, request, false, client);
}

static void on_output(struct job_client *client, int descriptor, struct slice data)
{
    struct internal_transfer *transfer = CONTAINER_OF(client, struct internal_transfer, client);
    char *text = descriptor == STDERR_FILENO ? transfer->error_text : transfer->output;
    const size_t used = strlen(text);

    text_copy_printable(text + used, sizeof(transfer->output) - used, slice_trim(data));
}

/* Runs a copy of `initial` with an empty stdin. The `ended` callback frees the copy. */
static void start_internal(struct job_table *jobs, const json_t *request, bool skips_admission,
                           const struct internal_transfer *initial)
{
    struct internal_transfer *transfer = malloc(sizeof(*transfer));

    INVARIANT(transfer);
    *transfer = *initial;
    transfer->client.output = on_output;

    struct guest_job *job = start(jobs, request, skips_admission, &transfer->client);
    if (job) {
        job->input_is_complete = true;
        job_send_input(job);
    }
}

static void on_fingerprint_ended(struct job_client *client, const struct exec_message *report)
{
    CLEANUP(free_pointer)
    struct internal_transfer *transfer = CONTAINER_OF(client, struct internal_transfer, client);
    struct keeper_reply_message done = {.serial = transfer->serial};

    if (report->status != 0)
        done.status =
            FAIL(&done.error, -EBUSY, "%s", transfer_job_explain(report, transfer->error_text));
    else if (slice_to_number(slice_of(transfer->output), 16, UINT64_MAX, &done.size) < 0)
        done.status = FAIL(&done.error, -EBADMSG, "the guest's answer is not valid");
    channel_send(transfer->control, MESSAGE_KEEPER_REPLY, &done);
}

void transfer_job_fingerprint(struct job_table *jobs, uint64_t serial, const json_t *request)
{
    start_internal(jobs, request, false,
                   &(struct internal_transfer){.client.ended = on_fingerprint_ended,
                                               .control = jobs->control,
                                               .serial = serial});
}

static void on_sync_ended(struct job_client *client, const struct exec_message *report)
{
    CLEANUP(free_pointer)
    struct internal_transfer *transfer = CONTAINER_OF(client, struct internal_transfer, client);

    (void)report;
    transfer->done(transfer->owner);
}

void transfer_job_final_sync(struct job_table *jobs, void (*done)(void *owner), void *owner)
{
    CLEANUP(json_release) json_t *request = json_pack("{s[s]}", "command", "sync");

    start_internal(
        jobs, request, true,
        &(struct internal_transfer){.client.ended = on_sync_ended, .done = done, .owner = owner});
}

const char *transfer_job_explain(const struct exec_message *report, const char *error_text)
{
    if (error_text[0])
        return error_text;
    return report->detail[0] ? report->detail : reason_describe(report->reason)->meaning;
}
