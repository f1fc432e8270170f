#include "control/api/handlers/cache.h"

#include "control/api/server/stream_proxy.h"
#include "lib/base/cursor.h"
#include "lib/base/file.h"
#include "lib/ipc/chore.h"

enum {
    CHORE_WAIT_MS = 12 * 3600 * 1000
};

static void fail(struct conduit *conduit, enum problem problem, struct slice text)
{
    struct call *call = conduit->call;
    char detail[sizeof(struct error)];

    TEXT_COPY(detail, text);
    stream_close(&conduit->stream);
    if (!call->exchange->responded || strcmp(conduit->type, JSON_LINES) != 0) {
        call_fail(call, problem, "%s", detail);
        return;
    }

    CLEANUP(json_release)
    json_t *line = json_pack("{so}", "error", problem_describe(problem, detail, NULL));
    CLEANUP(free_pointer) char *encoded = json_dumps(line, JSON_COMPACT);
    conduit_send(conduit, slice_of(encoded));
    conduit_send(conduit, SLICE("\n"));
    conduit_finish(conduit);
}

static void pass_frames(struct conduit *conduit)
{
    while (stream_is_open(&conduit->stream)) {
        struct cursor cursor = cursor_over(buffer_slice(&conduit->download));
        const unsigned type = cursor_u8(&cursor);
        const struct slice payload = cursor_prefixed(&cursor, 4);

        if (cursor.failed && !conduit->has_ended)
            return;
        if (cursor.failed)
            fail(conduit, PROBLEM_UNAVAILABLE, SLICE("the cache stopped before it had finished"));
        else if (type > CHORE_END)
            fail(conduit, type == CHORE_REFUSED ? PROBLEM_BAD_REQUEST : PROBLEM_UNAVAILABLE,
                 payload);
        else if (type == CHORE_END)
            conduit_finish(conduit);
        else
            conduit_send(conduit, payload);
        buffer_consume(&conduit->download, buffer_size(&conduit->download) - cursor.rest.size);
    }
}

static void start(struct call *call, const char *chore, json_t *wishes, const char *type)
{
    CLEANUP(json_release)
    json_t *request = json_pack("{ss so}", "chore", chore, "wishes",
                                wishes ? json_incref(wishes) : json_object());
    CLEANUP(free_pointer) char *line = json_dumps(request, JSON_COMPACT);
    CLEANUP(fd_close)
    int socket = conduit_open(call, type, strcmp(chore, "import") == 0, pass_frames);
    struct conduit *conduit = call->state;

    if (socket < 0)
        return;
    channel_send_with(worker_channel(&call->control->worker, ROLE_PKGCACHE, 0), MESSAGE_CHORE, NULL,
                      &socket, 1);
    buffer_add(&conduit->upload, slice_of(line));
    buffer_add_text(&conduit->upload, "\n");
    call_wait(call, &conduit->waiters, NULL, CHORE_WAIT_MS);
}

void cache_list(struct call *call)
{
    CLEANUP(json_release) json_t *wishes = call_read_query(call, "package");

    if (wishes)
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
