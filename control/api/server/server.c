#include "control/api/server/server.h"

#include <time.h>

#include "control/api/handlers/tokens.h"
#include "control/api/routes.h"
#include "control/api/server/tcp_relay.h"
#include "control/sandbox/reconciler.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/config/yaml.h"
#include "lib/http/server.h"

#define BODY_MAX (2 * YAML_SIZE_MAX) /* the largest policy, with its escapes */
/* For all callers on TCP together, beyond the first SMALL_BODY_MAX of each. */
#define BODIES_MAX (8 * BODY_MAX)
#define SMALL_BODY_MAX (32 * KIB)

enum {
    CONNECTIONS_MAX = 1024,
    HEAD_WAIT_MS = 30000,
    BODY_WAIT_MS = 60000,
    IDLE_MS = 120000,
    PAUSE_MIN_MS = 1000,
};

struct api_connection {
    struct list link;
    struct stream stream;
    struct http_server server;
    struct buffer body;
    uint64_t body_due_ms;
    struct api_call call;
    uint64_t relay; /* its serial, if it came over TCP */
};

static void destroy(struct api_connection *connection)
{
    list_remove(&connection->link);
    connection->call.control->connection_count--;
    http_server_stop(&connection->server);
    call_release(&connection->call);
    stream_close(&connection->stream);
    free(connection);
}

static void refuse_size(struct api_call *call)
{
    call_fail(call, PROBLEM_TOO_LARGE, "a request's body may have up to %zu MiB", BODY_MAX / MIB);
}

static size_t count_large_bodies(const struct control *control)
{
    size_t total = 0;

    LIST_EACH(link, &control->connections) {
        const struct api_connection *each = CONTAINER_OF(link, struct api_connection, link);
        total += each->relay && each->body.capacity > SMALL_BODY_MAX ? each->body.capacity : 0;
    }
    return total;
}

static void on_body(void *state, struct slice data)
{
    struct api_connection *connection = state;

    if (connection->call.stream_handler) {
        connection->call.stream_handler->body(connection->call.state, data);
        return;
    }
    if (connection->body.failed)
        return;

    const size_t capacity = connection->body.capacity;
    buffer_add(&connection->body, data);
    if (connection->body.failed) {
        refuse_size(&connection->call);
    } else if (connection->relay && connection->body.capacity > MAX(capacity, SMALL_BODY_MAX) &&
               count_large_bodies(connection->call.control) > BODIES_MAX) {
        buffer_free(&connection->body);
        connection->body.failed = true;
        call_fail(&connection->call, PROBLEM_AT_CAPACITY, "too many large requests are arriving");
    }
}

/* jansson quotes the input, which may be a secret. */
static struct slice without_quotation(const char *complaint)
{
    const char *quotation = strstr(complaint, " near '");
    return slice_head(slice_of(complaint), quotation ? (size_t)(quotation - complaint) : SIZE_MAX);
}

static void on_body_end(void *state, const struct http_fields *trailers)
{
    struct api_connection *connection = state;
    struct api_call *call = &connection->call;
    struct slice text = buffer_slice(&connection->body);
    json_error_t error;

    if (call->stream_handler)
        call->stream_handler->body_end(call->state, trailers);
    else if (text.size > 0 && !(call->body = json_parse(text, &error)))
        call_fail(call, PROBLEM_BAD_REQUEST, "the body is not JSON: line %d, column %d: %.*s",
                  error.line, error.column, SLICE_ARGS(without_quotation(error.text)));
    else
        routes_dispatch(call);
    buffer_free(&connection->body);
    steps_run(call->control);
}

static void on_drained(void *state)
{
    const struct api_call *call = &((struct api_connection *)state)->call;

    if (call->stream_handler)
        call->stream_handler->drained(call->state);
}

static void on_release(void *state)
{
    struct api_connection *connection = state;

    buffer_free(&connection->body);
    if (!connection->call.on_takeover)
        call_release(&connection->call);
}

/* Whoever can open the socket is an operator. */
static bool authenticate(struct api_connection *connection)
{
    struct api_call *call = &connection->call;
    struct token_id token;

    call->caller = (struct api_caller){.role = connection->relay ? CALLER_NOBODY : CALLER_OPERATOR};
    if (!connection->relay)
        return true;
    return tokens_authenticate(call->control,
                               http_field_find(&call->exchange->request.fields, "Authorization"),
                               &call->caller, &token) &&
           tcp_relays_note_token(call->control, connection->relay, &token);
}

static void on_request(void *owner, struct exchange *exchange)
{
    static const struct responder responder = {on_body, on_body_end, on_drained, on_release};
    struct api_connection *connection = owner;

    connection->call.exchange = exchange;
    connection->body = BUFFER_SENSITIVE(BODY_MAX);
    connection->body_due_ms = clock_now_ms() + BODY_WAIT_MS;
    exchange_serve(exchange, &responder, connection);
    if (!authenticate(connection) && !routes_allow_anonymous(&connection->call)) {
        exchange->request.keep_alive = false;
        call_fail(&connection->call, PROBLEM_UNAUTHORIZED,
                  "send a valid token: Authorization: Bearer TOKEN");
    } else if (connection->call.caller.role == CALLER_TENANT &&
               tcp_relays_token_is_over_limit(connection->call.control,
                                              connection->call.caller.token)) {
        exchange->request.keep_alive = false;
        call_fail(&connection->call, PROBLEM_AT_CAPACITY,
                  "this token has too many connections open");
    } else if (routes_take_upload(&connection->call)) {
        routes_dispatch(&connection->call);
    } else if (exchange->request.length > BODY_MAX) {
        refuse_size(&connection->call);
    }
    if (!exchange->responded &&
        slice_is_nocase(http_field_find(&exchange->request.fields, "Expect"), "100-continue")) {
        exchange_respond(exchange, &(struct http_head){.status = 100, .phrase = SLICE("Continue")});
    }
}

static void on_bad_request(void *owner, struct exchange *exchange, int cause)
{
    struct api_call *call = &((struct api_connection *)owner)->call;

    call->exchange = exchange;
    call_fail(
        call, PROBLEM_BAD_REQUEST, "%s",
        reason_describe(cause == -EMSGSIZE ? REASON_HEAD_TOO_LARGE : REASON_BAD_REQUEST)->meaning);
}

static void on_ended(void *owner, enum http_ending ending)
{
    struct api_connection *connection = owner;

    if (ending == HTTP_ENDED_TAKEN_OVER)
        connection->call.on_takeover(&connection->call, connection->stream.watch.fd);
    destroy(connection);
}

void server_serve(struct control *control, int fd, uint64_t relay)
{
    static const struct http_server_calls calls = {on_request, on_bad_request, on_ended};
    struct api_connection *connection =
        control->connection_count < CONNECTIONS_MAX ? calloc(1, sizeof(*connection)) : NULL;

    if (!connection) {
        fd_close(&fd);
        return;
    }
    connection->call.control = control;
    connection->relay = relay;
    list_append(&control->connections, &connection->link);
    control->connection_count++;
    control->idle_ticks = 0;
    stream_open(&connection->stream, control->worker.loop, fd, NULL, NULL);
    http_server_start(&connection->server, &connection->stream, SLICE(""), &calls, connection);
    connection->server.input.sensitive = true;
}

static void on_accept(void *control, int fd)
{
    server_serve(control, fd, 0);
}

void server_start(struct control *control)
{
    acceptor_open(&control->acceptor, control->worker.loop, fd_take(&control->listener), on_accept,
                  control);
    if (control->tcp_listener >= 0)
        acceptor_open(&control->tcp_acceptor, control->worker.loop, fd_take(&control->tcp_listener),
                      tcp_relays_accept, control);
}

/* How long the loop was held up, as by a frozen disk. That time counts against no caller. */
static uint64_t measure_own_pause(struct control *control)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now); /* which no test moves */

    const uint64_t now_ms = (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
    const uint64_t gap_ms =
        control->deadlines_checked_ms ? now_ms - control->deadlines_checked_ms : 0;
    control->deadlines_checked_ms = now_ms;
    return gap_ms > PAUSE_MIN_MS ? gap_ms : 0;
}

void server_check_deadlines(struct control *control)
{
    const uint64_t now_ms = clock_now_ms(), pause_ms = measure_own_pause(control);

    LIST_EACH(link, &control->connections) {
        struct api_connection *connection = CONTAINER_OF(link, struct api_connection, link);
        if (connection->call.deadline_ms != 0)
            connection->call.deadline_ms += pause_ms;
        connection->server.progressed_ms = MIN(connection->server.progressed_ms + pause_ms, now_ms);
        connection->body_due_ms += pause_ms;

        uint64_t deadline_ms = connection->call.deadline_ms;
        if (deadline_ms != 0) /* the wait is the gateway's, and no sign of an idle client */
            connection->server.progressed_ms = now_ms;
        if (deadline_ms != 0 && now_ms > deadline_ms && connection->call.on_timeout)
            connection->call.on_timeout(&connection->call);
        else if (deadline_ms != 0 && now_ms > deadline_ms)
            call_fail(&connection->call, PROBLEM_UNAVAILABLE,
                      "the gateway has not finished this in time; 'postern status' shows its "
                      "processes");
        else if ((buffer_size(&connection->body) > 0 && now_ms > connection->body_due_ms) ||
                 http_server_is_overdue(&connection->server, now_ms, HEAD_WAIT_MS, IDLE_MS))
            destroy(connection);
    }
}
