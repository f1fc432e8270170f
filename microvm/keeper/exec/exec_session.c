#include "microvm/keeper/exec/exec_session.h"

#include <signal.h>
#include <unistd.h>

enum {
    /* While the keeper is not reading a client, only a write can show that the client has gone. */
    PING_MS = 5000,
};

struct exec_session {
    struct job_client job_client;
    struct job_table *jobs;
    struct guest_job *job; /* NULL once the job has ended */
    struct stream client;
    struct websocket socket;
    struct timer ping;
};

static struct exec_session *wake(struct job_client *job_client)
{
    struct exec_session *session = CONTAINER_OF(job_client, struct exec_session, job_client);

    watch_wake(&session->client.watch);
    return session;
}

static void on_output(struct job_client *job_client, int descriptor, struct slice data)
{
    exec_send_data(&wake(job_client)->socket, (unsigned)descriptor, data);
}

static void on_consumed(struct job_client *job_client, size_t size)
{
    exec_send_event(&wake(job_client)->socket,
                    json_pack("{ss sI}", "type", "consumed", "bytes", (json_int_t)size));
}

static void on_ended(struct job_client *job_client, const struct exec_message *report)
{
    struct exec_session *session = wake(job_client);
    json_t *event = exec_describe_end(report);

    json_object_set_new(event, "type", json_string("exit"));
    session->job = NULL;
    exec_send_event(&session->socket, event);
    websocket_send_close(&session->socket);
}

static void on_message(void *owner, bool is_text, struct slice message)
{
    struct guest_job *job = ((struct exec_session *)owner)->job;

    if (job && !is_text && message.size > 0 && message.data[0] == STDIN_FILENO &&
        !job->input_is_complete)
        buffer_add(&job->input, slice_skip(message, 1));
    if (!job || !is_text)
        return;

    CLEANUP(json_release) json_t *event = json_parse(message, NULL);
    struct slice type = slice_of(json_text(event, "type"));
    if (slice_is(type, "signal") && json_count(event, "signal") < NSIG)
        job_send_frame(job, FRAME_SIGNAL, json_count(event, "signal"), 1);
    else if (slice_is(type, "resize"))
        job_send_frame(job, FRAME_RESIZE,
                       (json_count(event, "rows") & 0xffff) << 16 |
                           (json_count(event, "columns") & 0xffff),
                       4);
    else if (slice_is(type, "close") && json_count(event, "stream") == STDIN_FILENO)
        job->input_is_complete = true;
    else if (slice_is(type, "close") && json_count(event, "stream") <= STDERR_FILENO)
        job_send_frame(job, FRAME_CLOSE, json_count(event, "stream"), 1);
}

static void destroy(struct exec_session *session)
{
    struct job_table *jobs = session->jobs;

    if (session->job)
        job_abandon(session->job);
    stream_close(&session->client);
    timer_stop(&session->ping);
    websocket_free(&session->socket);
    free(session);
    jobs_remove_client(jobs);
}

static int receive(struct exec_session *session)
{
    char storage[EXEC_DATA_MAX];
    struct buffer bytes = BUFFER_IN(storage);
    ssize_t got = stream_read(&session->client, &bytes, sizeof(storage));

    if (got <= 0)
        return got == -EAGAIN ? 0 : -EPIPE;
    return websocket_feed(&session->socket, buffer_slice(&bytes));
}

static void on_client(void *owner, unsigned ready)
{
    struct exec_session *session = owner;
    struct guest_job *job = session->job;
    int status = ready & WATCH_READ ? receive(session) : 0;

    if (status == 0)
        status = stream_flush(&session->client, &session->socket.output);
    if ((status < 0 && status != -EAGAIN) || session->socket.output.failed ||
        (job ? job->input.failed : status == 0)) {
        destroy(session);
        return;
    }
    if (job)
        job_send_input(job);
    if (job && status == 0)
        job_return_credit(job);

    bool reads = !job || buffer_size(&job->input) == 0;
    stream_want(&session->client, (reads ? WATCH_READ : 0) | (status == 0 ? 0 : WATCH_WRITE));
    if (!reads && status == 0)
        timer_ensure(&session->ping, PING_MS);
}

static void on_ping(void *owner)
{
    struct exec_session *session = owner;

    websocket_send_ping(&session->socket);
    watch_wake(&session->client.watch);
}

void exec_session_start(struct job_table *jobs, const json_t *request,
                        const struct job_options *options, int client)
{
    struct exec_session *session = calloc(1, sizeof(*session));

    INVARIANT(session &&
              websocket_open(&session->socket, false, 1 + EXEC_DATA_MAX, on_message, session) == 0);
    session->job_client = (struct job_client){on_output, on_consumed, on_ended};
    session->jobs = jobs;
    jobs_add_client(jobs);
    timer_init(&session->ping, jobs->loop, on_ping, session);
    stream_open(&session->client, jobs->loop, client, on_client, session);
    stream_want(&session->client, WATCH_READ);
    session->job = job_start(jobs, request, options, &session->job_client);
}
