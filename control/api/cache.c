#include "control/api/cache.h"

#include <sys/socket.h>

#include "lib/base/cursor.h"
#include "lib/base/file.h"
#include "lib/ipc/chore.h"
#include "lib/net/stream.h"

#define READ_SIZE (256 * KIB)
#define UPLOAD_MAX (32 * MIB)
#define JSON_LINES "application/jsonl"

enum {
    CHORE_WAIT_MS = 12 * 3600 * 1000
};

struct errand {
    struct call *call;
    const char *type;
    struct stream stream;
    struct list waiters; /* only so that the call has a deadline */
    struct buffer upload, frames;
    bool is_uploading, is_blocked;
};

static void release(void *state)
{
    struct errand *errand = state;

    stream_close(&errand->stream);
    buffer_free(&errand->upload);
    buffer_free(&errand->frames);
}

static void respond(struct errand *errand)
{
    struct http_head head = {.status = 200, .phrase = SLICE("OK")};

    http_field_add(&head.fields, "Content-Type", slice_of(errand->type));
    if (!errand->call->exchange->responded)
        exchange_respond(errand->call->exchange, &head);
}

static void fail(struct errand *errand, enum problem problem, struct slice text)
{
    struct call *call = errand->call;
    char detail[sizeof(struct error)];

    TEXT_COPY(detail, text);
    stream_close(&errand->stream);
    if (!call->exchange->responded || strcmp(errand->type, JSON_LINES) != 0) {
        call_fail(call, problem, "%s", detail);
        return;
    }

    CLEANUP(json_release)
    json_t *line = json_pack("{so}", "error", problem_describe(problem, detail, NULL));
    CLEANUP(free_pointer) char *encoded = json_dumps(line, JSON_COMPACT);
    exchange_send(call->exchange, slice_of(encoded));
    exchange_send(call->exchange, SLICE("\n"));
    exchange_finish(call->exchange, NULL);
}

static bool pass_frame(struct errand *errand)
{
    struct cursor cursor = cursor_over(buffer_slice(&errand->frames));
    const unsigned type = cursor_u8(&cursor);
    const struct slice payload = cursor_prefixed(&cursor, 4);

    if (cursor.failed || !stream_is_open(&errand->stream))
        return false;
    if (type > CHORE_END) {
        fail(errand, type == CHORE_REFUSED ? PROBLEM_BAD_REQUEST : PROBLEM_UNAVAILABLE, payload);
        return false;
    }
    respond(errand);
    if (type == CHORE_END) {
        stream_close(&errand->stream);
        exchange_finish(errand->call->exchange, NULL);
        return false;
    }
    errand->is_blocked = !exchange_send(errand->call->exchange, payload);
    buffer_consume(&errand->frames, buffer_size(&errand->frames) - cursor.rest.size);
    return true;
}

/* pkgcache may stop reading because it has refused, so a failure to write is none. */
static void pump(void *state, unsigned ready)
{
    struct errand *errand = state;

    (void)ready;
    if (!stream_is_open(&errand->stream))
        return;

    const int flushed = stream_flush(&errand->stream, &errand->upload);
    if (flushed != -EAGAIN)
        buffer_clear(&errand->upload);
    if (flushed == 0 && !errand->is_uploading)
        stream_finish(&errand->stream);
    exchange_pause(errand->call->exchange, flushed == -EAGAIN);

    const ssize_t got =
        errand->is_blocked ? -EAGAIN : stream_read(&errand->stream, &errand->frames, READ_SIZE);
    while (pass_frame(errand))
        continue;
    if (got <= 0 && got != -EAGAIN && stream_is_open(&errand->stream))
        fail(errand, PROBLEM_UNAVAILABLE, SLICE("the cache stopped before it had finished"));
    stream_want(&errand->stream,
                (errand->is_blocked ? 0 : WATCH_READ) | (flushed == -EAGAIN ? WATCH_WRITE : 0));
}

static void on_body(void *state, struct slice data)
{
    buffer_add(&((struct errand *)state)->upload, data);
    pump(state, 0);
}

static void on_body_end(void *state, const struct http_fields *trailers)
{
    (void)trailers;
    ((struct errand *)state)->is_uploading = false;
    pump(state, 0);
}

static void on_drained(void *state)
{
    ((struct errand *)state)->is_blocked = false;
    pump(state, 0);
}

static void start(struct call *call, const char *chore, json_t *wishes, const char *type)
{
    static const struct responder responder = {on_body, on_body_end, on_drained, release};
    struct channel *pkgcache = worker_channel(&call->control->worker, ROLE_PKGCACHE, 0);
    CLEANUP(json_release)
    json_t *request = json_pack("{ss so}", "chore", chore, "wishes",
                                wishes ? json_incref(wishes) : json_object());
    CLEANUP(free_pointer) char *line = json_dumps(request, JSON_COMPACT);
    struct errand *errand = call->state =
        line && channel_is_open(pkgcache) ? malloc(sizeof(*errand)) : NULL;
    int ends[2];

    if (!errand || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0) {
        call_fail(call, PROBLEM_UNAVAILABLE, "the cache is restarting");
        return;
    }
    *errand = (struct errand){call, type, .upload = BUFFER_UP_TO(UPLOAD_MAX),
                              .frames = BUFFER_UP_TO(2 * CHORE_FRAME_MAX),
                              .is_uploading = strcmp(chore, "import") == 0};
    call->streamer = &responder;
    channel_send_with(pkgcache, MESSAGE_CHORE, NULL, &ends[1], 1);
    fd_close(&ends[1]);
    buffer_add_text(&errand->upload, line);
    buffer_add_text(&errand->upload, "\n");
    stream_open(&errand->stream, call->control->worker.loop, ends[0], pump, errand);
    stream_want(&errand->stream, WATCH_WRITE);
    call_wait(call, &errand->waiters, NULL, CHORE_WAIT_MS);
}

void cache_list(struct call *call)
{
    CLEANUP(json_release) json_t *wishes = json_object();
    struct slice rest = call_query(call), name;
    char value[KIB];

    for (int found; (found = call_next_parameter(&rest, &name, value, sizeof(value))) != 0;) {
        if (found < 0 ||
            json_object_setn_new(wishes, name.data, name.size, json_string(value)) < 0) {
            call_fail(call, PROBLEM_BAD_REQUEST, "a parameter is too long, or has a broken escape");
            return;
        }
    }
    start(call, "list", wishes, JSON_LINES);
}

void cache_prune(struct call *call)
{
    start(call, "prune", call->body, JSON_LINES);
}

void cache_verify(struct call *call)
{
    start(call, "verify", call->body, JSON_LINES);
}

void cache_warm(struct call *call)
{
    start(call, "warm", call->body, JSON_LINES);
}

void cache_export(struct call *call)
{
    start(call, "export", NULL, "application/x-tar");
}

void cache_import(struct call *call)
{
    start(call, "import", NULL, JSON_LINES);
}
