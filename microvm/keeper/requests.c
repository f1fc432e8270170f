#include "microvm/keeper/requests.h"

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "microvm/keeper/files/file_transfer.h"
#include "microvm/keeper/exec/output_follower.h"
#include "microvm/keeper/lifecycle.h"
#include "microvm/keeper/exec/exec_session.h"
#include "microvm/keeper/files/transfer_job.h"

enum {
    CLIENTS_MAX = 256,
    ANSWERED_LATER = 1,
};

struct order {
    struct keeper *keeper;
    uint64_t serial;
    const json_t *body;
    int *descriptors;
};

static bool says(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static int start(const struct order *order, struct error *error)
{
    const json_t *request = json_object_get(order->body, "request");
    const struct job_wishes wishes = {
        .exec = (uint32_t)json_count(order->body, "exec"),
        .flags = says(order->body, "no_sudo") ? START_WITHOUT_SUDO : 0,
        .timeout_ms = json_count(order->body, "timeout_ms"),
        .keeps_guest = says(request, "keep_sandbox"),
    };

    (void)error;
    if (order->descriptors[0] >= 0) {
        session_start(order->keeper, request, &wishes, fd_take(&order->descriptors[0]));
        return 0;
    }

    struct job *job = job_start(order->keeper, request, &wishes, NULL);
    if (job) {
        buffer_add(&job->input, json_slice(json_object_get(request, "stdin")));
        job->input_ends = true;
        job_pass_input(job);
    }
    return 0;
}

static int find_job(const struct order *order, struct job **job, struct error *error)
{
    *job = jobs_find(order->keeper, json_count(order->body, "exec"));
    return *job ? 0
                : FAIL(error, -ENOENT, "that command has not started, or is too old to be kept");
}

static int follow(const struct order *order, struct error *error)
{
    const struct following wishes = {
        (int)json_count(order->body, "descriptor"),
        {json_count(order->body, "stdout"), json_count(order->body, "stderr")},
        says(order->body, "waits"),
    };
    struct job *job;

    if (find_job(order, &job, error) < 0)
        return -ENOENT;
    if (order->keeper->client_count >= CLIENTS_MAX || order->descriptors[0] < 0)
        return FAIL(error, -EBUSY, "the sandbox's output has too many readers");
    follower_start(job, &wishes, fd_take(&order->descriptors[0]));
    return 0;
}

static int send_signal(const struct order *order, struct error *error)
{
    struct job *job;

    if (find_job(order, &job, error) < 0)
        return -ENOENT;
    if (json_count(order->body, "signal") > 0)
        job_tell(job, FRAME_SIGNAL, json_count(order->body, "signal"), 1);
    else
        job_kill(job, REASON_KILLED);
    return 0;
}

static int transfer(const struct order *order, struct error *error)
{
    if (order->descriptors[0] < 0)
        return FAIL(error, -EBUSY, "the sandbox's keeper is out of descriptors");
    courier_start(order->keeper, order->serial, order->body, fd_take(&order->descriptors[0]));
    return ANSWERED_LATER;
}

static int set_terms(const struct order *order, struct error *error)
{
    struct terms terms = {
        .expires_us = json_count(order->body, "expires_us"),
        .idle_ms = json_count(order->body, "idle_ms"),
        .pids = (uint32_t)json_count(order->body, "pids"),
        .ephemeral = says(order->body, "ephemeral"),
        .keeps_work = says(order->body, "keeps_work"),
    };

    (void)error;
    TEXT_COPY(terms.name, slice_of(json_text(order->body, "name")));
    life_set_terms(order->keeper, &terms);
    return 0;
}

static int pause_guest(const struct order *order, struct error *error)
{
    return life_enter(order->keeper, VM_PAUSED, error);
}

static int resume(const struct order *order, struct error *error)
{
    return life_enter(order->keeper, VM_READY, error);
}

static int stop(const struct order *order, struct error *error)
{
    (void)error;
    work_stop_guest(order->keeper, REASON_KILLED, NULL);
    return work_answer_at_end(order->keeper, order->serial) ? ANSWERED_LATER : 0;
}

static int take_fingerprint(const struct order *order, struct error *error)
{
    (void)error;
    work_take_fingerprint(order->keeper, order->serial, json_object_get(order->body, "request"));
    return ANSWERED_LATER;
}

static int snapshot(const struct order *order, struct error *error)
{
    return order->keeper->vmm->save ? life_save(order->keeper, order->descriptors, error)
                                    : FAIL(error, -EBUSY, "only a microVM can be saved");
}

void orders_handle(void *owner, struct message *message)
{
    static const struct {
        const char *name;
        int (*obey)(const struct order *order, struct error *error);
    } kinds[] = {
        {"start", start},        {"follow", follow},
        {"signal", send_signal}, {"transfer", transfer},
        {"terms", set_terms},    {"pause", pause_guest},
        {"resume", resume},      {"stop", stop},
        {"snapshot", snapshot},  {"fingerprint", take_fingerprint},
    };
    CLEANUP(file_unmap) struct slice text = {0};

    if (message->type != MESSAGE_ORDER)
        return;

    CLEANUP(json_release)
    json_t *body = file_map(message->descriptors[0], &text) < 0 ? NULL : json_parse(text, NULL);
    const struct order order = {owner, message->body.serial, body, message->descriptors + 1};
    struct order_done_message done = {
        order.serial, -ENOTSUP,
        .error = {"an earlier Postern started this sandbox, and cannot do that"}};

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (strcmp(json_text(body, "order"), kinds[i].name) == 0)
            done.status = kinds[i].obey(&order, &done.error);
    if (done.status != ANSWERED_LATER)
        channel_send(&order.keeper->control, MESSAGE_ORDER_DONE, &done);
}
