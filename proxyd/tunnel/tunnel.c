/*
 * Each direction reads only when it holds nothing, so a slow reader fills the socket buffers and
 * slows the writer: that is the only back-pressure. Bytes are spliced from socket to pipe to
 * socket, and are never copied. When no pipe is free they are peeked at, sent, and then consumed as
 * far as they were sent, which needs no memory either. With TLS they go through a buffer. The end
 * of one direction is passed on as a half-close.
 */
#include "proxyd/tunnel/tunnel.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "lib/base/clock.h"
#include "proxyd/tunnel/pipe_pool.h"

#define COPY_SIZE (64 * KIB)
#define SMALL_STEP (64 * KIB)

enum {
    /* So that one sandbox's stalled tunnels leave pipes for the others. */
    PIPES_PER_SANDBOX_MAX = 8,
    HALF_CLOSED_IDLE_MS = 300000,
};

struct tunnel_direction {
    struct tunnel_half *half;
    struct stream *from, *to;
};

static struct proxy_sandbox *sandbox_of(const struct tunnel *tunnel)
{
    return tunnel->client->flow.sandbox;
}

static struct tunnel_direction upward(struct tunnel *tunnel)
{
    return (struct tunnel_direction){&tunnel->up, &tunnel->client->stream, tunnel->origin};
}

static struct tunnel_direction downward(struct tunnel *tunnel)
{
    return (struct tunnel_direction){&tunnel->down, tunnel->origin, &tunnel->client->stream};
}

static void return_pipe(struct tunnel *tunnel, struct tunnel_half *half)
{
    if (!half->pipe)
        return;
    pipe_pool_return(sandbox_of(tunnel)->proxy->pipes, half->pipe, half->queued == 0);
    sandbox_of(tunnel)->pipe_count--;
    half->pipe = NULL;
    half->queued = 0;
}

void tunnel_stop(struct tunnel *tunnel)
{
    return_pipe(tunnel, &tunnel->up);
    return_pipe(tunnel, &tunnel->down);
    if (tunnel->plaintext)
        buffer_free(tunnel->plaintext);
    free(tunnel->plaintext);
}

/* The part of the client's `pending` bytes that is due to be sent. */
static struct slice unsent_pending(const struct tunnel *tunnel)
{
    if (tunnel->is_sniffing && !tunnel->sends_early)
        return SLICE("");
    return slice_skip(buffer_slice(&tunnel->client->pending), tunnel->sent_early);
}

static int push_pending(struct tunnel *tunnel)
{
    struct buffer *pending = &tunnel->client->pending;
    const struct slice unsent = unsent_pending(tunnel);
    const ssize_t written = unsent.size > 0 ? stream_write(tunnel->origin, unsent) : 0;

    if (written < 0)
        return (int)written;
    tunnel->sent_early += (uint32_t)written;
    if (!tunnel->is_sniffing && tunnel->sent_early == buffer_size(pending)) {
        buffer_free(pending);
        tunnel->sent_early = 0;
    }
    return (size_t)written < unsent.size ? -EAGAIN : 0;
}

static int push_plaintext(struct tunnel *tunnel)
{
    const int status = stream_flush(&tunnel->client->stream, tunnel->plaintext);

    if (status == 0)
        buffer_free(tunnel->plaintext);
    return status;
}

/* Writes what the direction holds. */
static int push(struct tunnel *tunnel, struct tunnel_direction direction)
{
    struct tunnel_half *half = direction.half;

    half->blocked = false;
    if (half == &tunnel->up && buffer_size(&tunnel->client->pending) > 0)
        return push_pending(tunnel);
    if (half == &tunnel->down && tunnel->plaintext)
        return push_plaintext(tunnel);
    if (half->queued == 0)
        return 0;

    ssize_t allowed = throttle_available(&direction.to->throttle, WATCH_WRITE, half->queued);
    if (allowed < 0)
        return (int)allowed;

    ssize_t moved = splice(half->pipe->ends[0], NULL, direction.to->watch.fd, NULL, (size_t)allowed,
                           SPLICE_F_NONBLOCK);
    if (moved < 0)
        return errno_code();
    stream_count(direction.to, WATCH_WRITE, (size_t)moved);
    half->queued -= (uint32_t)moved;
    if (half->queued == 0)
        return_pipe(tunnel, half);
    return 0;
}

static int end_direction(struct tunnel *tunnel, struct tunnel_direction direction)
{
    direction.half->ended = true;
    if (!tunnel->up.ended || !tunnel->down.ended)
        stream_half_close(direction.to);
    return 0;
}

static int pull_plaintext(struct tunnel *tunnel, struct tunnel_direction direction)
{
    if (!tunnel->plaintext) {
        if (!(tunnel->plaintext = malloc(sizeof(*tunnel->plaintext))))
            return -ENOMEM;
        *tunnel->plaintext = BUFFER_UP_TO(COPY_SIZE);
    }

    struct buffer *buffer =
        direction.half == &tunnel->up ? &tunnel->client->pending : tunnel->plaintext;
    const ssize_t got = stream_read(direction.from, buffer, COPY_SIZE);
    if (got > 0)
        return push(tunnel, direction);
    buffer_free(buffer);
    return got == 0 ? end_direction(tunnel, direction) : (int)got;
}

/* Moves bytes without a pipe, and detects the end of the direction. */
static int copy(struct tunnel *tunnel, struct tunnel_direction direction, size_t allowed)
{
    char bytes[COPY_SIZE];
    int source = direction.from->watch.fd;
    ssize_t peeked = recv(source, bytes, MIN(sizeof(bytes), allowed), MSG_PEEK | MSG_DONTWAIT);

    if (peeked < 0)
        return errno_code();
    if (peeked == 0)
        return end_direction(tunnel, direction);

    ssize_t sent = stream_write(direction.to, (struct slice){bytes, (size_t)peeked});
    direction.half->blocked = sent < peeked;
    if (sent <= 0)
        return (int)sent;
    stream_count(direction.from, WATCH_READ, (size_t)sent);
    return recv(source, bytes, (size_t)sent, MSG_TRUNC | MSG_DONTWAIT) == sent ? 0 : -EIO;
}

/* Reads into a pipe, and at once tries to write that on. */
static int pull(struct tunnel *tunnel, struct tunnel_direction direction)
{
    struct tunnel_half *half = direction.half;
    const size_t step =
        scheduler_should_yield(direction.from->watch.account) ? SMALL_STEP : PIPE_SIZE;
    ssize_t allowed = throttle_available(&direction.from->throttle, WATCH_READ, step);

    if (allowed < 0)
        return (int)allowed;
    half->pipe = sandbox_of(tunnel)->pipe_count < PIPES_PER_SANDBOX_MAX
                     ? pipe_pool_take(sandbox_of(tunnel)->proxy->pipes)
                     : NULL;
    if (!half->pipe)
        return copy(tunnel, direction, (size_t)allowed);
    sandbox_of(tunnel)->pipe_count++;

    ssize_t moved = splice(direction.from->watch.fd, NULL, half->pipe->ends[1], NULL,
                           (size_t)allowed, SPLICE_F_NONBLOCK);
    if (moved > 0) {
        stream_count(direction.from, WATCH_READ, (size_t)moved);
        half->queued = (uint32_t)moved;
        return push(tunnel, direction);
    }

    int status = moved < 0 ? errno_code() : 0;
    return_pipe(tunnel, half);
    /* splice() stops at TCP's urgent mark as if at the end. Only recv() can step over the mark. */
    return status == 0 || status == -EAGAIN ? copy(tunnel, direction, (size_t)allowed) : status;
}

bool tunnel_holds_reply(const struct tunnel *tunnel)
{
    return tunnel->down.queued > 0 || (tunnel->plaintext && buffer_size(tunnel->plaintext) > 0);
}

static bool is_holding(const struct tunnel *tunnel, const struct tunnel_half *half)
{
    if (half == &tunnel->down)
        return half->blocked || tunnel_holds_reply(tunnel);
    return half->blocked || half->queued > 0 || unsent_pending(tunnel).size > 0;
}

static bool can_pull(const struct tunnel *tunnel, const struct tunnel_half *half)
{
    return !half->ended && !is_holding(tunnel, half);
}

/* Turns the status of a step into the tunnel's own, and sets what each stream waits for. */
static int update_events(struct tunnel *tunnel, int status)
{
    uint64_t idle_ms = flow_config(&tunnel->client->flow)->timeouts.idle_ms;

    if (status < 0 && status != -EAGAIN)
        return status;
    if (tunnel->up.ended && tunnel->down.ended)
        return TUNNEL_FINISHED;
    if (tunnel->up.ended || tunnel->down.ended)
        idle_ms = MIN(idle_ms, HALF_CLOSED_IDLE_MS);
    tunnel->client->deadline_ms = clock_now_ms() + idle_ms;
    stream_want(&tunnel->client->stream, (can_pull(tunnel, &tunnel->up) ? WATCH_READ : 0) |
                                             (is_holding(tunnel, &tunnel->down) ? WATCH_WRITE : 0));
    stream_want(tunnel->origin, (can_pull(tunnel, &tunnel->down) ? WATCH_READ : 0) |
                                    (is_holding(tunnel, &tunnel->up) ? WATCH_WRITE : 0));
    return 0;
}

static int relay(struct tunnel *tunnel, unsigned ready, struct tunnel_direction outgoing,
                 struct tunnel_direction incoming)
{
    int status = ready & WATCH_WRITE ? push(tunnel, outgoing) : 0;

    if ((status == 0 || status == -EAGAIN) && (ready & WATCH_READ) &&
        can_pull(tunnel, incoming.half))
        status =
            (stream_top_layer(&tunnel->client->stream) ? pull_plaintext : pull)(tunnel, incoming);
    return update_events(tunnel, status);
}

int tunnel_on_client_ready(struct tunnel *tunnel, unsigned ready)
{
    return relay(tunnel, ready, downward(tunnel), upward(tunnel));
}

int tunnel_on_origin_ready(struct tunnel *tunnel, unsigned ready)
{
    const uint64_t sent_before = tunnel->client->stream.sent;
    const int status = relay(tunnel, ready, upward(tunnel), downward(tunnel));

    tunnel->has_replied |= tunnel->client->stream.sent > sent_before || tunnel_holds_reply(tunnel);
    return status;
}

int tunnel_resume(struct tunnel *tunnel)
{
    return update_events(tunnel, push(tunnel, upward(tunnel)));
}
