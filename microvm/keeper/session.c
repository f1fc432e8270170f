#include "microvm/keeper/session.h"

#include <signal.h>
#include <unistd.h>

#include "lib/base/cursor.h"
#include "lib/base/file.h"
#include "lib/ipc/exec.h"
#include "microvm/keeper/guest.h"

enum {
    NO_SLOT = -1,
    STATUS_UNKNOWN = -1,
    /* A client that is not being read is pinged, since only a write would show that it has gone. */
    PING_MS = 5000,
};

struct session {
    struct keeper *keeper;
    uint32_t exec;
    int slot;
    struct stream client; /* closed once the client has gone */
    struct websocket socket;
    struct timer ping;
    struct buffer input; /* beyond the agent's window */
    bool input_ends, input_ended;
};

static struct account *account_of(const struct session *session)
{
    return &session->keeper->dialogue.slots[session->slot];
}

static void tell_agent(struct session *session, enum frame_kind kind, uint64_t number, size_t width)
{
    if (session->slot == NO_SLOT)
        return;
    frame_add_number(&session->keeper->to_agent, kind, (unsigned)session->slot, number, width);
    guest_flush(session->keeper);
}

void sessions_report(struct keeper *keeper)
{
    struct exec_message ended;

    while (buffer_size(&keeper->unreported) >= sizeof(ended)) {
        memcpy(&ended, buffer_slice(&keeper->unreported).data, sizeof(ended));
        if (channel_send(&keeper->control, MESSAGE_EXEC_ENDED, &ended) < 0)
            return;
        buffer_consume(&keeper->unreported, sizeof(ended));
    }
}

static void destroy(struct session *session)
{
    struct keeper *keeper = session->keeper;

    stream_close(&session->client);
    timer_stop(&session->ping);
    websocket_free(&session->socket);
    buffer_free(&session->input);
    free(session);
    keeper->session_count--;
    if (keeper->vm.state == VM_ENDED)
        guest_report(keeper);
}

/* Takes the event, which is the client's last. */
static void end(struct session *session, int status, json_t *event)
{
    struct keeper *keeper = session->keeper;
    const struct exec_message ended = {session->exec, status};

    buffer_add(&keeper->unreported, SLICE_OF_OBJECT(ended));
    sessions_report(keeper);
    if (session->slot != NO_SLOT)
        keeper->sessions[session->slot] = NULL;
    session->slot = NO_SLOT;
    exec_send_event(&session->socket, event);
    websocket_send_close(&session->socket);
    if (stream_is_open(&session->client))
        watch_wake(&session->client.watch);
    else
        destroy(session);
    if (keeper->request.ephemeral)
        guest_end(keeper, REASON_NONE, NULL);
}

void session_fail(struct session *session, enum reason reason, const char *detail)
{
    const struct reason_facts *facts = reason_describe(reason ? reason : REASON_VM_STOPPED);

    end(session, STATUS_UNKNOWN,
        json_pack("{ss ss ss++}", "type", "error", "code", facts->code, "detail", facts->meaning,
                  detail[0] ? ": " : "", detail));
}

static void pass_input(struct session *session)
{
    struct account *account = account_of(session);
    struct slice piece;

    while ((piece = slice_head(buffer_slice(&session->input),
                               MIN(FRAME_DATA_MAX, FRAME_WINDOW - account->input_unpaid)))
               .size > 0) {
        frame_add(&session->keeper->to_agent, FRAME_STDIN, (unsigned)session->slot, piece);
        account->input_unpaid += piece.size;
        buffer_consume(&session->input, piece.size);
        guest_flush(session->keeper);
    }
    if (session->input_ends && !session->input_ended && buffer_size(&session->input) == 0) {
        session->input_ended = true;
        tell_agent(session, FRAME_CLOSE, STDIN_FILENO, 1);
    }
}

static void on_message(void *owner, bool is_text, struct slice message)
{
    struct session *session = owner;

    if (!is_text) {
        if (message.size > 0 && message.data[0] == STDIN_FILENO && !session->input_ends)
            buffer_add(&session->input, slice_skip(message, 1));
        return;
    }

    CLEANUP(json_release) json_t *event = json_parse(message, NULL);
    struct slice type = slice_of(json_text(event, "type"));
    if (slice_is(type, "signal") && json_count(event, "signal") < NSIG)
        tell_agent(session, FRAME_SIGNAL, json_count(event, "signal"), 1);
    else if (slice_is(type, "resize"))
        tell_agent(session, FRAME_RESIZE,
                   (json_count(event, "rows") & 0xffff) << 16 |
                       (json_count(event, "columns") & 0xffff),
                   4);
    else if (slice_is(type, "close") && json_count(event, "stream") == STDIN_FILENO)
        session->input_ends = true;
    else if (slice_is(type, "close") && json_count(event, "stream") <= STDERR_FILENO)
        tell_agent(session, FRAME_CLOSE, json_count(event, "stream"), 1);
}

/* The command goes with its client. An ephemeral VM does not wait for its agent to agree. */
static void lose_client(struct session *session)
{
    stream_close(&session->client);
    timer_stop(&session->ping);
    if (session->slot == NO_SLOT)
        destroy(session);
    else if (session->keeper->request.ephemeral)
        guest_end(session->keeper, REASON_VM_STOPPED, "its command's client went away");
    else
        tell_agent(session, FRAME_ABANDON, 0, 0);
}

static int receive(struct session *session)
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
    struct session *session = owner;
    int status = ready & WATCH_READ ? receive(session) : 0;

    if (status == 0)
        status = stream_flush(&session->client, &session->socket.output);
    if ((status < 0 && status != -EAGAIN) || session->socket.output.failed ||
        session->input.failed || (status == 0 && session->slot == NO_SLOT)) {
        lose_client(session);
        return;
    }
    if (session->slot != NO_SLOT)
        pass_input(session);
    if (status == 0 && account_of(session)->output_unpaid >= FRAME_CREDIT_MIN) {
        tell_agent(session, FRAME_CREDIT, account_of(session)->output_unpaid, 4);
        account_of(session)->output_unpaid = 0;
    }

    bool reads = buffer_size(&session->input) == 0;
    stream_want(&session->client, (reads ? WATCH_READ : 0) | (status == 0 ? 0 : WATCH_WRITE));
    if (!reads && status == 0)
        timer_ensure(&session->ping, PING_MS);
}

static void on_ping(void *owner)
{
    struct session *session = owner;

    websocket_send_ping(&session->socket);
    watch_wake(&session->client.watch);
}

void session_handle(struct session *session, const struct frame *frame)
{
    struct cursor payload = cursor_over(frame->payload);

    if (frame->kind == FRAME_EXITED) {
        int status = cursor_u8(&payload);
        end(session, status, json_pack("{ss si}", "type", "exit", "status", status));
    } else if (stream_is_open(&session->client)) {
        if (frame->kind == FRAME_CREDIT)
            exec_send_event(&session->socket, json_pack("{ss sI}", "type", "consumed", "bytes",
                                                        (json_int_t)cursor_u32(&payload)));
        else
            exec_send_data(&session->socket,
                           frame->kind == FRAME_STDOUT ? STDOUT_FILENO : STDERR_FILENO,
                           frame->payload);
        watch_wake(&session->client.watch);
    }
}

static int launch(struct session *session, int sealed, struct error *error)
{
    struct keeper *keeper = session->keeper;
    CLEANUP(buffer_free) struct buffer encoded = BUFFER_UP_TO(EXEC_ENCODED_MAX);
    CLEANUP(file_unmap) struct slice text = {0};
    CLEANUP(json_release)
    json_t *request = file_map(sealed, &text) < 0 ? NULL : json_parse(text, NULL);
    int slot = 0;

    while (slot < FRAME_SLOTS && keeper->sessions[slot])
        slot++;
    if (slot == FRAME_SLOTS)
        return FAIL(error, -EBUSY, "a VM runs up to %d commands at once", FRAME_SLOTS);
    if (exec_encode(request, &encoded, error) < 0)
        return -EINVAL;
    session->slot = slot;
    keeper->sessions[slot] = session;
    *account_of(session) = (struct account){.is_open = true};
    frame_add(&keeper->to_agent, FRAME_START, (unsigned)slot, buffer_slice(&encoded));
    guest_flush(keeper);
    timer_stop(&keeper->deadline);
    return 0;
}

void session_start(struct keeper *keeper, uint32_t exec, int request, int client)
{
    struct session *session = malloc(sizeof(*session));
    struct error error;

    if (session)
        *session =
            (struct session){keeper, exec, NO_SLOT, .input = BUFFER_UP_TO(4 * EXEC_DATA_MAX)};
    if (!session ||
        websocket_open(&session->socket, false, 1 + EXEC_DATA_MAX, on_message, session) < 0) {
        free(session);
        fd_close(&client);
        return;
    }
    keeper->session_count++;
    timer_init(&session->ping, keeper->loop, on_ping, session);
    stream_open(&session->client, keeper->loop, client, on_client, session);
    stream_want(&session->client, WATCH_READ);
    if (keeper->vm.state != VM_READY)
        session_fail(session, REASON_VM_STOPPED, keeper->vm.detail);
    else if (launch(session, request, &error) < 0)
        session_fail(session, REASON_BUSY, error.text);
}
