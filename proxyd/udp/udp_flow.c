#include "proxyd/udp/udp_flow.h"

#include <sys/socket.h>

#include "lib/base/clock.h"
#include "lib/base/cursor.h"
#include "lib/base/file.h"
#include "proxyd/core/records.h"
#include "proxyd/upstream/dial.h"
#include "proxyd/core/route.h"

#define DATAGRAM_MAX (64 * KIB)

enum {
    SILENCE_MS = 30000
};

struct udp_port {
    struct list link;
    struct watch watch;
    struct sandbox *sandbox;
    uint16_t number;
};

union packet_info {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(struct in_pktinfo))];
};

/* Whole or not at all. Beyond the rate it is dropped, and beyond the limit the flow ends. */
static int charge(struct flow *flow, unsigned event, size_t size)
{
    struct lane *lane =
        event == WATCH_WRITE ? &flow->sandbox->meter.up : &flow->sandbox->meter.down;

    if (size > lane->limit - MIN(*lane->total, lane->limit)) {
        flow->origin.metering.spent = (uint8_t)event;
        flow_end(flow, contact_spent_reason(flow));
        return -EDQUOT;
    }
    if (lane_ask(lane, size) < 0 || (lane->rate > 0 && lane->credit < size))
        return -EAGAIN;
    stream_count(&flow->origin, event, size);
    flow->deadline_ms =
        clock_now_ms() + MIN(flow_config(flow)->timeouts.idle_ms, (uint64_t)SILENCE_MS);
    return 0;
}

static void send_down(const struct flow *flow, struct slice bytes)
{
    const struct address guest = address_from_ipv4(flow->sandbox->member.entrance.address);
    const struct in_pktinfo from = {.ipi_spec_dst = {htonl(flow->address)}};
    union packet_info info = {.header = {CMSG_LEN(sizeof(from)), IPPROTO_IP, IP_PKTINFO}};
    struct iovec part = {(void *)bytes.data, bytes.size};
    union socket_address to;
    const struct msghdr header = {
        &to, address_to_socket(&guest, flow->udp_source_port, &to), &part, 1, &info, sizeof(info),
        0};

    memcpy(info.room + CMSG_LEN(0), &from, sizeof(from));
    LIST_EACH(link, &flow->sandbox->udp_ports)
        if (CONTAINER_OF(link, struct udp_port, link)->number == flow->port)
            sendmsg(CONTAINER_OF(link, struct udp_port, link)->watch.fd, &header, MSG_DONTWAIT);
}

static void on_origin_ready(void *owner, unsigned ready)
{
    struct flow *flow = owner;
    char bytes[DATAGRAM_MAX];
    ssize_t got = recv(flow->origin.watch.fd, bytes, sizeof(bytes), MSG_DONTWAIT);

    (void)ready;
    if (got < 0 && errno != EAGAIN)
        flow_end(flow, errno == ECONNREFUSED ? REASON_CONNECT_REFUSED : REASON_CONNECT_FAILED);
    else if (got >= 0 && charge(flow, WATCH_READ, (size_t)got) == 0)
        send_down(flow, (struct slice){bytes, (size_t)got});
}

/* Returns false if the flow has ended. */
static bool send_up(struct flow *flow, struct slice bytes)
{
    int status = charge(flow, WATCH_WRITE, bytes.size);

    if (status == 0)
        send(flow->origin.watch.fd, bytes.data, bytes.size, MSG_DONTWAIT);
    return status != -EDQUOT;
}

static void on_dialled(void *owner, enum reason failure)
{
    struct flow *flow = owner;

    if (failure != REASON_NONE) {
        flow_end(flow, REASON_NONE);
        return;
    }
    stream_hand_over(&flow->origin, on_origin_ready, flow);
    stream_want(&flow->origin, WATCH_READ);
    for (struct cursor held = cursor_over(buffer_slice(&flow->unsent)); cursor_more(&held);)
        if (!send_up(flow, cursor_prefixed(&held, 2)))
            return;
    buffer_free(&flow->unsent);
}

static void hold(struct flow *flow, struct slice bytes)
{
    if (buffer_size(&flow->unsent) + 2 + bytes.size <= flow->unsent.limit)
        buffer_add_prefixed(&flow->unsent, bytes, 2);
}

static void begin(struct flow *model, struct slice bytes)
{
    struct decision decision = route_by_address(model, &model->target);
    struct flow *flow = decision_allows(&decision) ? flow_new(model) : NULL;

    if (!decision_allows(&decision))
        contact_record_denial(model, &model->target, &decision, NULL);
    if (!flow)
        return;
    hold(flow, bytes);
    dial_start(flow, PATH_PROXY_TUNNEL, on_dialled, flow);
}

static void pass(struct flow *model, struct slice bytes)
{
    LIST_EACH(link, &model->sandbox->flows) {
        struct flow *flow = CONTAINER_OF(link, struct flow, in_sandbox);
        if (flow->udp_source_port != model->udp_source_port || flow->address != model->address ||
            flow->port != model->port)
            continue;
        if (flow->dial)
            hold(flow, bytes);
        else
            send_up(flow, bytes);
        return;
    }
    begin(model, bytes);
}

static void on_guest_ready(void *owner, unsigned ready)
{
    const struct udp_port *port = owner;
    char bytes[DATAGRAM_MAX];
    struct sockaddr_in guest = {0};
    union packet_info info = {0};
    struct in_pktinfo asked;
    struct msghdr header = {
        &guest, sizeof(guest), &(struct iovec){bytes, sizeof(bytes)}, 1, &info, sizeof(info), 0};
    ssize_t got = recvmsg(port->watch.fd, &header, MSG_DONTWAIT);

    (void)ready;
    if (got < 0 || info.header.cmsg_type != IP_PKTINFO || guest.sin_port == 0)
        return;
    memcpy(&asked, info.room + CMSG_LEN(0), sizeof(asked));
    pass(&(struct flow){.sandbox = port->sandbox,
                        .protocol = "udp",
                        .address = ntohl(asked.ipi_addr.s_addr),
                        .port = port->number,
                        .udp_source_port = ntohs(guest.sin_port)},
         (struct slice){bytes, (size_t)got});
}

void datagrams_open(struct sandbox *sandbox, int *sockets)
{
    const struct udp_ports *udp = &sandbox->member.judge.layers[LAYER_OWN]->udp;

    for (uint32_t i = 0; i < udp->count; i++) {
        struct udp_port *port = sockets[i] < 0 ? NULL : calloc(1, sizeof(*port));
        if (!port)
            continue;
        port->sandbox = sandbox;
        port->number = udp->ports[i];
        list_append(&sandbox->udp_ports, &port->link);
        watch_init(&port->watch, sandbox->proxy->worker.loop, fd_take(&sockets[i]), on_guest_ready,
                   port);
        watch_charge_to(&port->watch, (share_account)sandbox->member.handle.slot);
        watch_want(&port->watch, WATCH_READ);
    }
}

void datagrams_close(struct sandbox *sandbox)
{
    for (struct list *link; (link = list_pop(&sandbox->udp_ports));) {
        struct udp_port *port = CONTAINER_OF(link, struct udp_port, link);
        watch_close(&port->watch);
        free(port);
    }
}
