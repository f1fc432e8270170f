/*
 * Each way reads only when it holds nothing, so a slow reader fills the socket buffers and slows
 * the writer: that is all the back-pressure there is. Bytes go socket, pipe, socket, and are never
 * copied. With no pipe to be had they are peeked at, sent, and then consumed as far as they went,
 * which needs no memory either. The end of one way is passed on as a half-close.
 */
#include "proxyd/tunnel/tunnel.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "lib/base/clock.h"
#include "proxyd/sniff/sniff.h"

#define COPY_SIZE (64 * KIB)
#define SMALL_STEP (64 * KIB)

enum {
    PIPES_EACH_MAX = 8, /* so that one sandbox's stalled tunnels leave pipes for the others */
    HALF_CLOSED_IDLE_MS = 300000,
};

struct direction {
    struct way *way;
    struct stream *from, *to;
};

static struct direction upward(struct flow *flow)
{
    return (struct direction){&flow->up, &flow->guest, &flow->origin};
}

static struct direction downward(struct flow *flow)
{
    return (struct direction){&flow->down, &flow->origin, &flow->guest};
}

static void return_pipe(struct flow *flow, struct way *way)
{
    if (!way->pipe)
        return;
    pipes_return(&flow_proxy(flow)->pipes, way->pipe, way->queued == 0);
    flow->sandbox->pipe_count--;
    way->pipe = NULL;
    way->queued = 0;
}

void tunnel_stop(struct flow *flow)
{
    return_pipe(flow, &flow->up);
    return_pipe(flow, &flow->down);
}

static int push(struct flow *flow, struct direction direction)
{
    struct way *way = direction.way;

    way->blocked = false;
    if (way == &flow->up && buffer_size(&flow->unsent) > 0 && !flow->ungreeted) {
        int status = stream_flush(direction.to, &flow->unsent);
        if (status == 0)
            buffer_free(&flow->unsent);
        return status;
    }
    if (way->queued == 0)
        return 0;

    ssize_t allowed = metering_ask(&direction.to->metering, WATCH_WRITE, way->queued);
    if (allowed < 0)
        return (int)allowed;

    ssize_t moved = splice(way->pipe->ends[0], NULL, direction.to->watch.fd, NULL, (size_t)allowed,
                           SPLICE_F_NONBLOCK);
    if (moved < 0)
        return errno_code();
    stream_count(direction.to, WATCH_WRITE, (size_t)moved);
    way->queued -= (uint32_t)moved;
    if (way->queued == 0)
        return_pipe(flow, way);
    return 0;
}

static int copy(struct flow *flow, struct direction direction, size_t allowed)
{
    char bytes[COPY_SIZE];
    int source = direction.from->watch.fd;
    ssize_t seen = recv(source, bytes, MIN(sizeof(bytes), allowed), MSG_PEEK | MSG_DONTWAIT);

    if (seen < 0)
        return errno_code();
    if (seen == 0) {
        direction.way->ended = true;
        if (!flow->up.ended || !flow->down.ended)
            stream_finish(direction.to);
        return 0;
    }

    ssize_t sent = stream_write(direction.to, (struct slice){bytes, (size_t)seen});
    direction.way->blocked = sent < seen;
    if (sent <= 0)
        return (int)sent;
    stream_count(direction.from, WATCH_READ, (size_t)sent);
    return recv(source, bytes, (size_t)sent, MSG_TRUNC | MSG_DONTWAIT) == sent ? 0 : -EIO;
}

static int pull(struct flow *flow, struct direction direction)
{
    struct way *way = direction.way;
    const size_t step = share_is_in_the_way(direction.from->watch.account) ? SMALL_STEP : PIPE_SIZE;
    ssize_t allowed = metering_ask(&direction.from->metering, WATCH_READ, step);

    if (allowed < 0)
        return (int)allowed;
    way->pipe =
        flow->sandbox->pipe_count < PIPES_EACH_MAX ? pipes_take(&flow_proxy(flow)->pipes) : NULL;
    if (!way->pipe)
        return copy(flow, direction, (size_t)allowed);
    flow->sandbox->pipe_count++;

    ssize_t moved = splice(direction.from->watch.fd, NULL, way->pipe->ends[1], NULL,
                           (size_t)allowed, SPLICE_F_NONBLOCK);
    if (moved > 0) {
        stream_count(direction.from, WATCH_READ, (size_t)moved);
        way->queued = (uint32_t)moved;
        return push(flow, direction);
    }

    int status = moved < 0 ? errno_code() : 0;
    return_pipe(flow, way);
    /* splice stops at TCP's urgent mark as if at the end, and only recv can step over that. */
    return status == 0 || status == -EAGAIN ? copy(flow, direction, (size_t)allowed) : status;
}

static bool is_holding(const struct flow *flow, const struct way *way)
{
    return way->queued > 0 || way->blocked ||
           (way == &flow->up && buffer_size(&flow->unsent) > 0 && !flow->ungreeted);
}

static bool can_pull(const struct flow *flow, const struct way *way)
{
    return !way->ended && !is_holding(flow, way);
}

static void settle(struct flow *flow, int status)
{
    uint64_t idle_ms = flow_config(flow)->timeouts.idle_ms;

    if (status < 0 && status != -EAGAIN) {
        flow_end(flow, REASON_CONNECTION_RESET);
        return;
    }
    if (flow->up.ended && flow->down.ended) {
        flow_end(flow, REASON_NONE);
        return;
    }
    if (flow->up.ended || flow->down.ended)
        idle_ms = MIN(idle_ms, HALF_CLOSED_IDLE_MS);
    flow->deadline_ms = clock_now_ms() + idle_ms;
    stream_want(&flow->guest, (can_pull(flow, &flow->up) ? WATCH_READ : 0) |
                                  (is_holding(flow, &flow->down) ? WATCH_WRITE : 0));
    stream_want(&flow->origin, (can_pull(flow, &flow->down) ? WATCH_READ : 0) |
                                   (is_holding(flow, &flow->up) ? WATCH_WRITE : 0));
}

static void relay(struct flow *flow, unsigned ready, struct direction outgoing,
                  struct direction incoming)
{
    int status = ready & WATCH_WRITE ? push(flow, outgoing) : 0;

    if ((status == 0 || status == -EAGAIN) && (ready & WATCH_READ) && can_pull(flow, incoming.way))
        status = pull(flow, incoming);
    settle(flow, status);
}

static void on_guest_ready(void *owner, unsigned ready)
{
    struct flow *flow = owner;

    if (flow->ungreeted && (ready & WATCH_READ))
        greeting_read(flow);
    else
        relay(flow, ready, downward(flow), upward(flow));
}

static void on_origin_ready(void *owner, unsigned ready)
{
    relay(owner, ready, upward(owner), downward(owner));
}

void tunnel_start(struct flow *flow)
{
    stream_hand_over(&flow->guest, on_guest_ready, flow);
    stream_hand_over(&flow->origin, on_origin_ready, flow);
    settle(flow, push(flow, upward(flow)));
}
