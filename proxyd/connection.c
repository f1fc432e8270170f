#include "proxyd/connection.h"

#include <sys/socket.h>

#include <linux/netfilter_ipv4.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/tls/hello.h"
#include "proxyd/core/records.h"
#include "proxyd/upstream/dial.h"
#include "proxyd/sniff/sniff.h"
#include "proxyd/tls/handshake.h"
#include "proxyd/tunnel/tunnel.h"
#include "proxyd/http/session.h"

enum {
    SWEEP_MS = 500,
    /* For channels, pipes, second dial attempts and the files that are being served. */
    SPARE_DESCRIPTORS_MAX = 512,
    RESERVED_FLOWS = 8,
};

/* Each sandbox can always have a few flows, however many the others hold. */
enum reason flows_take_room(struct sandbox *sandbox)
{
    struct proxy *proxy = sandbox->proxy;
    size_t sandboxes = proxy->roster.count;
    size_t taken = sandboxes + proxy->precedents.most +
                   MIN(proxy->descriptor_limit / 4, (size_t)SPARE_DESCRIPTORS_MAX);
    size_t capacity = (proxy->descriptor_limit - MIN(taken, proxy->descriptor_limit)) / 2;
    size_t share = capacity / (2 * sandboxes);
    size_t reserved = MIN(MAX(share, 1U), (size_t)RESERVED_FLOWS);
    size_t held = sandbox->flow_count + sandbox->sockets.draining_count;
    size_t kept_back = held < reserved ? 0 : MIN((sandboxes - 1) * reserved, capacity / 2);
    const uint64_t limit =
        judge_limit(&sandbox->member.judge, LIMIT_CONNECTIONS, POLICY_DEFAULT_CONNECTIONS);

    if (held >= limit || proxy->flow_count + proxy->draining_count + kept_back >= capacity)
        socket_budget_reap(&sandbox->sockets);
    if (sandbox->flow_count + sandbox->sockets.draining_count >= limit)
        return REASON_CONNECTION_LIMIT;
    if (proxy->flow_count + proxy->draining_count + kept_back >= capacity)
        return REASON_BUSY;
    sandbox->flow_count++;
    proxy->flow_count++;
    return REASON_NONE;
}

void flows_return_room(struct sandbox *sandbox)
{
    sandbox->flow_count--;
    sandbox->proxy->flow_count--;
}

static struct flow *allocate(struct sandbox *sandbox, enum reason *refusal)
{
    struct flow *flow = malloc(sizeof(*flow));

    *refusal = flow ? flows_take_room(sandbox) : REASON_BUSY;
    if (*refusal == REASON_NONE)
        return flow;
    free(flow);
    return NULL;
}

struct flow *flow_new(const struct flow *model)
{
    struct sandbox *sandbox = model->sandbox;
    struct proxy *proxy = sandbox->proxy;
    enum reason refusal;
    struct flow *flow = allocate(sandbox, &refusal);

    if (!flow) {
        const struct authority target = flow_dialled(model);
        const struct decision decision = decision_deny(refusal);
        contact_record_denial(model, &target, &decision, NULL);
        return NULL;
    }
    *flow = *model;
    flow->id = ring_next_serial(&proxy->worker.recorder.ring) * WORKERS_MAX + proxy->worker.index;
    flow->unsent = BUFFER_UP_TO(2 * TLS_HELLO_MAX);
    list_append(&sandbox->flows, &flow->in_sandbox);
    timer_ensure(&proxy->sweep, SWEEP_MS);
    return flow;
}

struct flow *flow_branch(const struct flow *trunk)
{
    enum reason refusal;
    struct flow *flow = allocate(trunk->sandbox, &refusal);

    if (!flow)
        return NULL;
    *flow = (struct flow){
        .sandbox = trunk->sandbox,
        .id = trunk->id,
        .protocol = trunk->protocol,
        .from_door = trunk->from_door,
        .client = trunk->client,
        .address = trunk->address,
        .port = trunk->port,
        .inspected = trunk->inspected,
        .speaks_http = true,
    };
    if (trunk->leave && (flow->leave = malloc(sizeof(*flow->leave))))
        *flow->leave = *trunk->leave;
    return flow;
}

/* Under TPROXY it is the socket's own address. In place, one that was not redirected has none. */
static bool find_dialled(const struct sandbox *sandbox, int fd, struct sockaddr_in *dialled)
{
    struct sockaddr_in own = {0};

    if (getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof(own)}) < 0)
        return false;
    *dialled = own;
    return sandbox->member.entrance.kind != LINK_IN_PLACE ||
           (getsockopt(fd, IPPROTO_IP, SO_ORIGINAL_DST, dialled, &(socklen_t){sizeof(*dialled)}) ==
                0 &&
            dialled->sin_addr.s_addr != own.sin_addr.s_addr);
}

void flow_accept(void *owner, int fd)
{
    struct flow model = {.sandbox = owner, .protocol = "tcp"}, *flow = NULL;
    struct sockaddr_in dialled;

    if (find_dialled(owner, fd, &dialled)) {
        model.address = ntohl(dialled.sin_addr.s_addr);
        model.port = ntohs(dialled.sin_port);
        flow = flow_new(&model);
    }
    if (flow) {
        greeting_begin(flow, fd);
    } else {
        socket_reset_on_close(fd);
        fd_close(&fd);
    }
}

void flow_end(struct flow *flow, enum reason reason)
{
    web_stop(flow, reason);
    inspection_stop(flow);
    dial_cancel(flow);
    greeting_stop(flow);
    tunnel_stop(flow);
    contact_close(flow, reason);
    if (reason == REASON_NONE)
        stream_close(&flow->guest);
    else
        stream_abort(&flow->guest);
    buffer_free(&flow->unsent);
    free(flow->leave);
    list_remove(&flow->in_sandbox);
    flows_return_room(flow->sandbox);
    free(flow);
}

void flows_end_all(struct sandbox *sandbox, enum reason reason)
{
    LIST_EACH(link, &sandbox->flows)
        flow_end(CONTAINER_OF(link, struct flow, in_sandbox), reason);
}

void flows_judge_again(struct sandbox *sandbox)
{
    LIST_EACH(link, &sandbox->flows) {
        struct flow *flow = CONTAINER_OF(link, struct flow, in_sandbox);
        if (sandbox->member.judge.layers[LAYER_OWN]->quarantined)
            flow_end(flow, REASON_QUARANTINED);
        else if (flow->web ? !web_judge_again(flow) : !dial_is_still_allowed(flow))
            flow_end(flow, REASON_POLICY_CHANGED);
    }
    if (sandbox->member.judge.layers[LAYER_OWN]->quarantined)
        socket_budget_reset_draining(&sandbox->sockets);
}

static void check_times(struct sandbox *sandbox, uint64_t now_ms)
{
    socket_budget_reap(&sandbox->sockets);
    LIST_EACH(link, &sandbox->flows) {
        struct flow *flow = CONTAINER_OF(link, struct flow, in_sandbox);
        socket_memory_sweep(&flow->guest.memory, flow->guest.watch.fd);
        socket_memory_sweep(&flow->origin.memory, flow->origin.watch.fd);
        contact_watch_upload(flow);
        if (flow->web)
            web_check_time(flow, now_ms);
        else if (!flow->dial && now_ms > flow->deadline_ms)
            flow_end(flow, flow->udp_source_port ? REASON_NONE : REASON_IDLE_TIMEOUT);
    }
}

/* One sweep for all, since a timer for each flow would cost memory, and work on every read. */
static void sweep(void *owner)
{
    struct proxy *proxy = owner;
    const uint64_t now_ms = clock_now_ms();

    LIST_EACH(link, &proxy->sandboxes)
        check_times(CONTAINER_OF(link, struct sandbox, in_proxy), now_ms);
    if (proxy->flow_count + proxy->draining_count > 0)
        timer_start(&proxy->sweep, SWEEP_MS);
}

void flows_init(struct proxy *proxy)
{
    proxy->descriptor_limit = fd_raise_limit();
    timer_init(&proxy->sweep, proxy->worker.loop, sweep, proxy);
}
