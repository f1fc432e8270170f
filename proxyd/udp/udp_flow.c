#include "proxyd/udp/udp_flow.h"

#include <sys/socket.h>

#include "lib/base/clock.h"
#include "lib/base/cursor.h"
#include "lib/base/file.h"
#include "lib/tls/hello.h"
#include "proxyd/core/records.h"
#include "proxyd/core/route.h"
#include "proxyd/upstream/upstream.h"

#define DATAGRAM_MAX (64 * KIB)
#define QUEUED_MAX (2 * TLS_HELLO_MAX) /* as much as a TCP client may send before its dial */

enum {
    SILENCE_MS = 30000
};

struct udp_listener {
    struct list link;
    struct watch watch;
    struct proxy_sandbox *sandbox;
    uint16_t port;
};

struct udp_flow {
    struct list in_sandbox;
    struct flow_info info;
    struct sockaddr_in guest;
    struct upstream_connection *upstream;
    struct buffer queued; /* datagrams that came during the dial, each after a 2-byte length */
    uint64_t deadline_ms;
};

union packet_info {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(struct in_pktinfo))];
};

static struct udp_flow *flow_of(struct list *link)
{
    return CONTAINER_OF(link, struct udp_flow, in_sandbox);
}

static void close_flow(struct udp_flow *flow, enum reason reason)
{
    upstream_close(flow->upstream, reason);
    buffer_free(&flow->queued);
    list_remove(&flow->in_sandbox);
    flow_release_slot(flow->info.sandbox);
    free(flow);
}

/*
 * Counts a whole datagram, or none of it. Fails with -EAGAIN if the datagram exceeds the rate and
 * is to be dropped. Fails with -EDQUOT, having closed the flow, if it exceeds the limit.
 */
static int count_datagram(struct udp_flow *flow, unsigned event, size_t size)
{
    struct rate_limiter *limiter = &flow->info.sandbox->rate_limiter;
    struct rate_bucket *bucket = event == WATCH_WRITE ? &limiter->up : &limiter->down;

    if (size > bucket->limit - MIN(*bucket->total, bucket->limit)) {
        flow->upstream->stream.throttle.limit_event = (uint8_t)event;
        close_flow(flow, upstream_limit_reason(flow->upstream, REASON_NONE));
        return -EDQUOT;
    }
    if (rate_bucket_available(bucket, size) < 0 || (bucket->rate > 0 && bucket->tokens < size))
        return -EAGAIN;
    stream_count(&flow->upstream->stream, event, size);
    flow->deadline_ms =
        clock_now_ms() + MIN(flow_config(&flow->info)->timeouts.idle_ms, (uint64_t)SILENCE_MS);
    return 0;
}

/* The datagram's source is the address that the guest sent to. */
static void send_to_guest(const struct udp_flow *flow, struct slice bytes)
{
    const struct proxy_sandbox *sandbox = flow->info.sandbox;
    const struct in_pktinfo source = {.ipi_spec_dst = {htonl(flow->info.address)}};
    union packet_info info = {.header = {CMSG_LEN(sizeof(source)), IPPROTO_IP, IP_PKTINFO}};
    struct iovec part = {(void *)bytes.data, bytes.size};
    const struct msghdr header = {
        (void *)&flow->guest, sizeof(flow->guest), &part, 1, &info, sizeof(info), 0};

    memcpy(info.space + CMSG_LEN(0), &source, sizeof(source));
    LIST_EACH(link, &sandbox->udp_listeners) {
        const struct udp_listener *listener = CONTAINER_OF(link, struct udp_listener, link);
        if (listener->port == flow->info.port)
            sendmsg(listener->watch.fd, &header, MSG_DONTWAIT);
    }
}

/* Fails as count_datagram() does. */
static int send_to_origin(struct udp_flow *flow, struct slice bytes)
{
    const int status = count_datagram(flow, WATCH_WRITE, bytes.size);

    if (status == 0)
        send(flow->upstream->stream.watch.fd, bytes.data, bytes.size, MSG_DONTWAIT);
    return status;
}

static void on_origin_ready(void *owner, unsigned ready)
{
    struct udp_flow *flow = owner;
    char bytes[DATAGRAM_MAX];
    const ssize_t got = recv(flow->upstream->stream.watch.fd, bytes, sizeof(bytes), MSG_DONTWAIT);

    (void)ready;
    if (got < 0 && errno != EAGAIN)
        close_flow(flow, errno == ECONNREFUSED ? REASON_CONNECT_REFUSED : REASON_CONNECT_FAILED);
    else if (got >= 0 && count_datagram(flow, WATCH_READ, (size_t)got) == 0)
        send_to_guest(flow, (struct slice){bytes, (size_t)got});
}

static void on_connected(void *owner, struct upstream_connection *upstream,
                         const struct error *failure)
{
    struct udp_flow *flow = owner;

    if (failure) {
        close_flow(flow, failure->reason);
        return;
    }
    stream_set_handler(&upstream->stream, on_origin_ready, flow);
    stream_want(&upstream->stream, WATCH_READ);
    for (struct cursor queued = cursor_over(buffer_slice(&flow->queued)); cursor_more(&queued);)
        if (send_to_origin(flow, cursor_prefixed(&queued, 2)) == -EDQUOT)
            return;
    buffer_free(&flow->queued);
}

/* Drops the datagram if the queue is full. */
static void queue_datagram(struct udp_flow *flow, struct slice bytes)
{
    if (buffer_size(&flow->queued) + 2 + bytes.size <= flow->queued.limit)
        buffer_add_prefixed(&flow->queued, bytes, 2);
}

static void open_flow(struct flow_info info, const struct sockaddr_in *guest,
                      struct slice first_datagram)
{
    static const struct upstream_calls calls = {.connected = on_connected};
    struct authority target;
    const struct decision decision = route_by_address(&info, &target);

    if (!decision_allows(&decision)) {
        flow_record_denial(&info, &target, &decision, NULL);
        return;
    }

    struct udp_flow *flow = flow_admit(&info, sizeof(*flow));
    if (!flow)
        return;
    *flow = (struct udp_flow){
        .info = info,
        .guest = *guest,
        .upstream = upstream_new(&info, &target, (struct upstream_options){0}),
        .queued = BUFFER_UP_TO(QUEUED_MAX),
    };
    list_append(&info.sandbox->udp_flows, &flow->in_sandbox);
    if (!flow->upstream) {
        close_flow(flow, REASON_BUSY);
        return;
    }
    queue_datagram(flow, first_datagram);
    upstream_set_owner(flow->upstream, &calls, flow);
    upstream_connect(flow->upstream, false);
}

static struct udp_flow *find_flow(const struct flow_info *info, const struct sockaddr_in *guest)
{
    LIST_EACH(link, &info->sandbox->udp_flows) {
        struct udp_flow *flow = flow_of(link);
        if (flow->guest.sin_port == guest->sin_port &&
            flow->guest.sin_addr.s_addr == guest->sin_addr.s_addr &&
            flow->info.address == info->address && flow->info.port == info->port)
            return flow;
    }
    return NULL;
}

static void on_guest_ready(void *owner, unsigned ready)
{
    const struct udp_listener *listener = owner;
    char bytes[DATAGRAM_MAX];
    struct sockaddr_in guest = {0};
    union packet_info control = {0};
    struct in_pktinfo destination;
    struct iovec part = {bytes, sizeof(bytes)};
    struct msghdr header = {&guest, sizeof(guest), &part, 1, &control, sizeof(control), 0};
    const ssize_t got = recvmsg(listener->watch.fd, &header, MSG_DONTWAIT);

    (void)ready;
    if (got < 0 || control.header.cmsg_type != IP_PKTINFO || guest.sin_port == 0)
        return;
    memcpy(&destination, control.space + CMSG_LEN(0), sizeof(destination));

    const struct slice datagram = {bytes, (size_t)got};
    const struct flow_info info = {.sandbox = listener->sandbox,
                                   .address = ntohl(destination.ipi_addr.s_addr),
                                   .port = listener->port,
                                   .protocol = FLOW_UDP};
    struct udp_flow *flow = find_flow(&info, &guest);
    if (!flow)
        open_flow(info, &guest, datagram);
    else if (flow->upstream->state == UPSTREAM_OPEN)
        send_to_origin(flow, datagram);
    else
        queue_datagram(flow, datagram);
}

void udp_listeners_open(struct proxy_sandbox *sandbox, int *sockets)
{
    const struct udp_ports *udp = &sandbox->entry.policy_context.layers[LAYER_OWN]->udp;

    for (uint32_t i = 0; i < udp->count; i++) {
        struct udp_listener *listener = sockets[i] < 0 ? NULL : calloc(1, sizeof(*listener));
        if (!listener)
            continue;
        listener->sandbox = sandbox;
        listener->port = udp->ports[i];
        list_append(&sandbox->udp_listeners, &listener->link);
        watch_init(&listener->watch, sandbox->proxy->worker.loop, fd_take(&sockets[i]),
                   on_guest_ready, listener);
        proxy_sandbox_charge(sandbox, &listener->watch);
    }
}

void udp_listeners_set_active(struct proxy_sandbox *sandbox, bool is_active)
{
    LIST_EACH(link, &sandbox->udp_listeners)
        watch_want(&CONTAINER_OF(link, struct udp_listener, link)->watch,
                   is_active ? WATCH_READ : 0);
}

void udp_listeners_close(struct proxy_sandbox *sandbox)
{
    for (struct list *link; (link = list_pop(&sandbox->udp_listeners));) {
        struct udp_listener *listener = CONTAINER_OF(link, struct udp_listener, link);
        watch_close(&listener->watch);
        free(listener);
    }
}

void udp_flows_close_all(struct proxy_sandbox *sandbox, enum reason reason)
{
    LIST_EACH(link, &sandbox->udp_flows)
        close_flow(flow_of(link), reason);
}

void udp_flows_recheck(struct proxy_sandbox *sandbox)
{
    LIST_EACH(link, &sandbox->udp_flows)
        if (!upstream_is_allowed(flow_of(link)->upstream))
            close_flow(flow_of(link), REASON_POLICY_CHANGED);
}

void udp_flows_sweep(struct proxy_sandbox *sandbox, uint64_t now_ms)
{
    LIST_EACH(link, &sandbox->udp_flows) {
        struct udp_flow *flow = flow_of(link);
        if (flow->upstream->state == UPSTREAM_OPEN && now_ms > flow->deadline_ms)
            close_flow(flow, REASON_NONE);
    }
}
