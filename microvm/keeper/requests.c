#include "microvm/keeper/requests.h"

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "microvm/keeper/exec/exec_session.h"
#include "microvm/keeper/exec/output_follower.h"
#include "microvm/keeper/files/file_transfer.h"
#include "microvm/keeper/files/transfer_job.h"
#include "microvm/keeper/snapshot_save.h"

enum {
    CLIENTS_MAX = 256,
    REPLY_LATER = 1, /* a handler's result if something else sends the reply */
};

struct keeper_request {
    struct keeper *keeper;
    uint64_t serial;
    const json_t *body;
    int *descriptors;
};

static bool is_true(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static int start_command(const struct keeper_request *request, struct error *error)
{
    const json_t *command = json_object_get(request->body, "request");
    const struct job_options options = {
        .exec = (uint32_t)json_count(request->body, "exec"),
        .flags = is_true(request->body, "no_sudo") ? START_WITHOUT_SUDO : 0,
        .timeout_ms = json_count(request->body, "timeout_ms"),
        .keeps_guest = is_true(command, "keep_sandbox"),
    };

    (void)error;
    if (request->descriptors[0] >= 0) {
        exec_session_start(&request->keeper->jobs, command, &options,
                           fd_take(&request->descriptors[0]));
        return 0;
    }

    struct guest_job *job = job_start(&request->keeper->jobs, command, &options, NULL);
    if (job) {
        buffer_add(&job->input, json_slice(json_object_get(command, "stdin")));
        job->input_is_complete = true;
        job_send_input(job);
    }
    return 0;
}

static int find_job(const struct keeper_request *request, struct guest_job **job,
                    struct error *error)
{
    *job = jobs_find(&request->keeper->jobs, json_count(request->body, "exec"));
    return *job ? 0
                : FAIL(error, -ENOENT, "that command has not started, or is too old to be kept");
}

static int follow_output(const struct keeper_request *request, struct error *error)
{
    const struct follow_options options = {
        (int)json_count(request->body, "descriptor"),
        {json_count(request->body, "stdout"), json_count(request->body, "stderr")},
        is_true(request->body, "waits"),
    };
    struct guest_job *job;

    if (find_job(request, &job, error) < 0)
        return -ENOENT;
    if (request->keeper->jobs.client_count >= CLIENTS_MAX || request->descriptors[0] < 0)
        return FAIL(error, -EBUSY, "the sandbox's output has too many readers");
    output_follower_start(job, &options, fd_take(&request->descriptors[0]));
    return 0;
}

static int send_signal(const struct keeper_request *request, struct error *error)
{
    struct guest_job *job;

    if (find_job(request, &job, error) < 0)
        return -ENOENT;
    if (json_count(request->body, "signal") > 0)
        job_send_frame(job, FRAME_SIGNAL, json_count(request->body, "signal"), 1);
    else
        job_kill(job, REASON_KILLED);
    return 0;
}

static int start_transfer(const struct keeper_request *request, struct error *error)
{
    if (request->descriptors[0] < 0)
        return FAIL(error, -EBUSY, "the sandbox's keeper is out of descriptors");
    file_transfer_start(&request->keeper->jobs, request->serial, request->body,
                        fd_take(&request->descriptors[0]));
    return REPLY_LATER;
}

static int set_limits(const struct keeper_request *request, struct error *error)
{
    struct runtime_limits limits = {
        .expires_us = json_count(request->body, "expires_us"),
        .idle_ms = json_count(request->body, "idle_ms"),
        .pids = (uint32_t)json_count(request->body, "pids"),
        .ephemeral = is_true(request->body, "ephemeral"),
        .keeps_work = is_true(request->body, "keeps_work"),
    };

    (void)error;
    TEXT_COPY(limits.name, slice_of(json_text(request->body, "name")));
    keeper_set_limits(request->keeper, &limits);
    return 0;
}

static int pause_guest(const struct keeper_request *request, struct error *error)
{
    const struct lifecycle_event event = {.kind = LIFECYCLE_ON_PAUSE};
    return keeper_handle_event(request->keeper, &event, error);
}

static int resume_guest(const struct keeper_request *request, struct error *error)
{
    const struct lifecycle_event event = {.kind = LIFECYCLE_ON_RESUME};
    return keeper_handle_event(request->keeper, &event, error);
}

static int stop_guest(const struct keeper_request *request, struct error *error)
{
    (void)error;
    keeper_stop_guest(request->keeper, REASON_KILLED, NULL);
    return keeper_reply_when_ended(request->keeper, request->serial) ? REPLY_LATER : 0;
}

static int take_fingerprint(const struct keeper_request *request, struct error *error)
{
    (void)error;
    transfer_job_fingerprint(&request->keeper->jobs, request->serial,
                             json_object_get(request->body, "request"));
    return REPLY_LATER;
}

static int take_snapshot(const struct keeper_request *request, struct error *error)
{
    return snapshot_save(request->keeper, request->descriptors, error);
}

void requests_handle(void *owner, struct message *message)
{
    static const struct {
        const char *name;
        int (*handle)(const struct keeper_request *request, struct error *error);
    } kinds[] = {
        {"start", start_command},          {"follow", follow_output}, {"signal", send_signal},
        {"transfer", start_transfer},      {"terms", set_limits},     {"pause", pause_guest},
        {"resume", resume_guest},          {"stop", stop_guest},      {"snapshot", take_snapshot},
        {"fingerprint", take_fingerprint},
    };
    CLEANUP(file_unmap) struct slice text = {0};

    if (message->type != MESSAGE_KEEPER_REQUEST)
        return;

    CLEANUP(json_release)
    json_t *body = file_map(message->descriptors[0], &text) < 0 ? NULL : json_parse(text, NULL);
    const struct keeper_request request = {owner, message->body.serial, body,
                                           message->descriptors + 1};
    struct keeper_reply_message done = {
        request.serial, -ENOTSUP,
        .error.text = "an earlier Postern started this sandbox, and cannot do that"};

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (strcmp(json_text(body, "order"), kinds[i].name) == 0)
            done.status = kinds[i].handle(&request, &done.error);
    if (done.status != REPLY_LATER)
        channel_send(&request.keeper->control, MESSAGE_KEEPER_REPLY, &done);
}
