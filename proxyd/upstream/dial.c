#include "proxyd/upstream/dial.h"

#include <netinet/tcp.h>
#include <sys/socket.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "proxyd/core/approval.h"
#include "proxyd/core/records.h"
#include "proxyd/upstream/via_proxy.h"

enum {
    ATTEMPT_DELAY_MS = 250,
    ATTEMPTS_AT_ONCE = 3,
    CHECK_WAIT_MS = 500, /* for the addresses of a name that the upstream proxy will resolve */
};

struct attempt {
    struct watch watch;
    struct dial *dial;
    size_t address;
};

struct dial {
    struct flow *flow;
    dial_handler *handler;
    void *owner;
    enum path by_proxy;
    struct approval_wait approval;
    struct resolver_wait wait;
    struct timer timer;
    uint64_t deadline_ms;
    struct resolution allowed;
    uint16_t port;
    size_t started;
    struct handshake handshake;
    enum reason failure; /* the most telling so far */
    struct attempt attempts[ATTEMPTS_AT_ONCE];
};

static struct decision judge_target(const struct flow *flow)
{
    struct decision decision = decide_dial(flow_judge(flow), &flow->target);
    return decision.place == PLACE_GATEWAY ? decision_deny(REASON_PROTOCOL_NOT_ALLOWED) : decision;
}

static bool allows_address(const struct flow *flow, const struct decision *named,
                           const struct address *address)
{
    struct decision decision = decide_resolved(flow_judge(flow), named, address, flow->target.port);
    return decision_allows(&decision);
}

static bool lacks_approval(const struct flow *flow, const struct decision *named)
{
    const struct leave *leave = flow->leave;

    return named->asks &&
           (!leave || (named->asks & ~leave->layers) || leave->target.port != flow->target.port ||
            !authority_same_host(&leave->target, &flow->target));
}

bool dial_is_still_allowed(const struct flow *flow)
{
    if (!flow->dial && !flow->in_contact)
        return true;

    struct decision named = judge_target(flow);
    const bool is_held = flow->dial && flow->dial->approval.link.next;
    bool allowed =
        decision_allows(&named) && (is_held || !lacks_approval(flow, &named)) &&
        (flow->speaks_http ||
         (!named.by_request && !decide_connection(flow_judge(flow), &flow->target).registry));
    if (flow->path != PATH_DIRECT)
        return allowed;
    if (!flow->dial)
        return allowed && allows_address(flow, &named, &flow->origin_address);
    for (size_t i = 0; i < flow->dial->allowed.count; i++)
        allowed &= allows_address(flow, &named, &flow->dial->allowed.addresses[i]);
    return allowed;
}

void dial_cancel(struct flow *flow)
{
    struct dial *dial = flow->dial;

    if (!dial)
        return;
    list_remove(&dial->approval.link);
    resolver_cancel(&dial->wait);
    timer_stop(&dial->timer);
    handshake_stop(&dial->handshake);
    for (size_t i = 0; i < ARRAY_SIZE(dial->attempts); i++)
        watch_close(&dial->attempts[i].watch);
    free(dial);
    flow->dial = NULL;
}

static void finish(struct dial *dial, enum reason failure)
{
    dial_handler *handler = dial->handler;
    void *owner = dial->owner;

    if (failure == REASON_NONE) {
        dial->flow->origin.sent = dial->flow->origin.received = 0;
        dial->flow->origin.metering.meter = &dial->flow->sandbox->meter;
        stream_hand_over(&dial->flow->origin, NULL, NULL);
    } else {
        if (dial->flow->path != PATH_DIRECT && dial->flow->in_contact && failure != REASON_BUSY)
            failure = REASON_UPSTREAM_PROXY_FAILED;
        contact_close(dial->flow, failure);
    }
    dial_cancel(dial->flow);
    handler(owner, failure);
}

static void on_handshake(void *dial, enum reason failure)
{
    finish(dial, failure);
}

static void on_timeout(void *dial)
{
    finish(dial, REASON_CONNECT_TIMEOUT);
}

static void set_timer(struct dial *dial, timer_handler *handler, uint64_t ms)
{
    timer_stop(&dial->timer);
    timer_init(&dial->timer, flow_proxy(dial->flow)->worker.loop, handler, dial);
    timer_start(&dial->timer, ms);
}

static void win(struct dial *dial, size_t address, int fd)
{
    struct flow *flow = dial->flow;

    flow->origin_address = dial->allowed.addresses[address];
    stream_open(&flow->origin, flow_proxy(flow)->worker.loop, fd, NULL, NULL);
    flow_charge(flow, &flow->origin.watch);
    if (flow->udp_source_port == 0)
        socket_memory_join(&flow->origin.memory, &flow->sandbox->sockets, fd);
    if (flow->path != PATH_PROXY_TUNNEL) {
        finish(dial, REASON_NONE);
        return;
    }
    for (size_t i = 0; i < ARRAY_SIZE(dial->attempts); i++)
        watch_close(&dial->attempts[i].watch);
    set_timer(dial, on_timeout, flow_config(flow)->timeouts.connect_ms);
    handshake_start(&dial->handshake, flow, on_handshake, dial);
}

static void note_failure(struct dial *dial, int code)
{
    if (code == -ECONNREFUSED)
        dial->failure = REASON_CONNECT_REFUSED;
    else if (code == -EMFILE || code == -ENFILE || code == -ENOBUFS || code == -ENOMEM)
        dial->failure = REASON_BUSY;
}

/* Starts a connection, or asks after one. Fails with -EINPROGRESS while it is under way. */
static int try_connect(const struct dial *dial, int fd, size_t address)
{
    union socket_address peer;
    socklen_t size = address_to_socket(&dial->allowed.addresses[address], dial->port, &peer);

    if (connect(fd, &peer.any, size) == 0 || errno == EISCONN)
        return 0;
    return errno == EALREADY ? -EINPROGRESS : errno_code();
}

static void advance(void *owner);

/* SO_ERROR and not connect(), which would start a failed connection over again. */
static void on_attempt_ready(void *owner, unsigned ready)
{
    struct attempt *attempt = owner;
    int failure = 0;

    if (!(ready & WATCH_WRITE))
        return;
    getsockopt(attempt->watch.fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof(failure)});
    if (failure == 0) {
        watch_stop(&attempt->watch);
        win(attempt->dial, attempt->address, attempt->watch.fd);
        return;
    }
    note_failure(attempt->dial, -failure);
    watch_close(&attempt->watch);
    advance(attempt->dial);
}

/* A free one, or else the oldest, which has to make way. */
static struct attempt *choose_attempt(struct dial *dial)
{
    struct attempt *chosen = &dial->attempts[0];

    for (struct attempt *each = chosen; each < dial->attempts + ATTEMPTS_AT_ONCE; each++)
        if (watch_is_open(&chosen->watch) &&
            (!watch_is_open(&each->watch) || each->address < chosen->address))
            chosen = each;
    return chosen;
}

/* Returns the socket if it has connected already, as it does to an origin on this machine. */
static int start_attempt(struct dial *dial)
{
    size_t address = dial->started++;
    int family = address_is_ipv4(&dial->allowed.addresses[address]) ? AF_INET : AF_INET6;
    bool udp = dial->flow->udp_source_port != 0;
    CLEANUP(fd_close)
    int fd = socket(family, (udp ? SOCK_DGRAM : SOCK_STREAM) | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int status = fd < 0 ? errno_code()
                 : udp  ? 0
                        : socket_set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);

    /* The bytes that are waiting will carry the handshake's last acknowledgement. */
    if (status == 0 && !udp && buffer_size(&dial->flow->unsent) > 0 && !dial->flow->pinned)
        status = socket_set_option(fd, IPPROTO_TCP, TCP_QUICKACK, 0);
    if (status == 0)
        status = try_connect(dial, fd, address);
    if (status == -EINPROGRESS)
        status = try_connect(dial, fd, address);
    if (status != -EINPROGRESS)
        return status < 0 ? status : fd_take(&fd);

    struct attempt *attempt = choose_attempt(dial);
    watch_close(&attempt->watch);
    attempt->dial = dial;
    attempt->address = address;
    watch_init(&attempt->watch, flow_proxy(dial->flow)->worker.loop, fd_take(&fd), on_attempt_ready,
               attempt);
    flow_charge(dial->flow, &attempt->watch);
    watch_want(&attempt->watch, WATCH_WRITE);
    return -EINPROGRESS;
}

static void advance(void *owner)
{
    struct dial *dial = owner;
    uint64_t now_ms = clock_now_ms();
    bool waiting = false;

    while (dial->started < dial->allowed.count && now_ms < dial->deadline_ms) {
        int result = start_attempt(dial);
        if (result >= 0) {
            win(dial, dial->started - 1, result);
            return;
        }
        if (result == -EINPROGRESS) {
            set_timer(dial, advance, ATTEMPT_DELAY_MS);
            return;
        }
        note_failure(dial, result);
    }
    for (size_t i = 0; i < ARRAY_SIZE(dial->attempts); i++)
        waiting |= watch_is_open(&dial->attempts[i].watch);
    if (waiting && now_ms < dial->deadline_ms)
        set_timer(dial, advance, dial->deadline_ms - now_ms);
    else
        finish(dial, waiting ? REASON_CONNECT_TIMEOUT : dial->failure);
}

static void deny(struct dial *dial, const struct decision *decision, const struct address *resolved)
{
    contact_record_denial(dial->flow, &dial->flow->target, decision, resolved);
    finish(dial, decision->reason);
}

static void resolve(struct dial *dial, const struct authority *host, resolver_handler *handler)
{
    const struct resolution literal = {.count = 1, .addresses = {host->address}}, *known = &literal;
    struct flow *flow = dial->flow;

    resolver_cancel(&dial->wait);
    dial->wait = (struct resolver_wait){.handler = handler, .owner = dial};
    dial->port = host->port;
    if (host->name.length > 0)
        known = resolver_ask(&flow_proxy(flow)->resolver, &host->name,
                             &flow->sandbox->member.identity, &dial->wait);
    if (known)
        handler(dial, known);
}

static void race(void *owner, const struct resolution *addresses)
{
    struct dial *dial = owner;

    if (addresses->count == 0) {
        finish(dial, addresses->reason);
        return;
    }
    memmove(&dial->allowed, addresses, sizeof(*addresses));
    dial->deadline_ms = clock_now_ms() + flow_config(dial->flow)->timeouts.connect_ms;
    advance(dial);
}

/* A proxy chooses among the addresses itself, so with one they must all pass. */
static void on_resolved(void *owner, const struct resolution *found)
{
    struct dial *dial = owner;
    struct flow *flow = dial->flow;
    const struct decision named = judge_target(flow);
    struct decision passed = named, refusal = named;
    const struct address *refused = NULL;

    timer_stop(&dial->timer);
    dial->allowed.reason = found->reason;
    for (const struct address *each = found->addresses; each < found->addresses + found->count;
         each++) {
        struct decision decision =
            decide_resolved(flow_judge(flow), &named, each, flow->target.port);
        if (decision_allows(&decision)) {
            dial->allowed.addresses[dial->allowed.count++] = *each;
            passed = decision.verdict == VERDICT_WOULD_DENY ? decision : passed;
        } else if (!refused) {
            refused = each;
            refusal = decision;
        }
    }
    if (refused && (dial->allowed.count == 0 || flow->path != PATH_DIRECT))
        deny(dial, &refusal, refused);
    else if (contact_open(flow, &passed) < 0)
        deny(dial, &(struct decision){.reason = REASON_LOG_FULL}, NULL);
    else if (flow->path == PATH_DIRECT)
        race(dial, &dial->allowed);
    else
        resolve(dial, &flow_config(flow)->upstream_proxy.server, race);
}

static void on_unresolved(void *dial)
{
    on_resolved(dial, &(struct resolution){.reason = REASON_DNS_FAILED});
}

/* What the policy's limits say of one more contact. */
static enum reason check_limits(struct flow *flow, const struct decision *named)
{
    const struct meter *meter = &flow->sandbox->meter;

    if (*meter->up.total >= meter->up.limit)
        return REASON_UPLOAD_LIMIT;
    if (*meter->down.total >= meter->down.limit)
        return REASON_DOWNLOAD_LIMIT;
    if (flow->udp_source_port && flow->path != PATH_DIRECT)
        return REASON_PROTOCOL_NOT_ALLOWED;
    return tally_admit_name(&flow->sandbox->member.tally, flow_judge(flow), named,
                            &flow->target.name, false);
}

static void begin(struct dial *dial)
{
    struct flow *flow = dial->flow;
    struct decision named = judge_target(flow);
    enum reason beyond;

    flow->path = named.place == PLACE_OUTSIDE && config_uses_proxy(flow_config(flow), &flow->target)
                     ? dial->by_proxy
                     : PATH_DIRECT;
    if (decision_allows(&named) && (beyond = check_limits(flow, &named)) != REASON_NONE)
        named = decision_deny(beyond);
    if (!decision_allows(&named)) {
        deny(dial, &named, NULL);
    } else if (lacks_approval(flow, &named)) {
        approval_ask(flow->sandbox, &flow->target, &named, NULL, &dial->approval);
    } else if (named.place == PLACE_HOST) {
        on_resolved(dial, &(struct resolution){
                              .count = 2,
                              .addresses = {address_from_ipv4(IPV4(127, 0, 0, 1)), {{[15] = 1}}}});
    } else {
        if (flow->path != PATH_DIRECT)
            set_timer(dial, on_unresolved, CHECK_WAIT_MS);
        resolve(dial, &flow->target, on_resolved);
    }
}

static void on_answer(struct approval_wait *wait, enum reason refusal)
{
    struct dial *dial = CONTAINER_OF(wait, struct dial, approval);
    struct flow *flow = dial->flow;
    const struct decision named = judge_target(flow);

    if (refusal == REASON_NONE && (flow->leave || (flow->leave = malloc(sizeof(*flow->leave)))))
        *flow->leave = (struct leave){flow->target, named.asks};
    else if (refusal == REASON_NONE)
        refusal = REASON_BUSY;
    if (refusal == REASON_NONE || refusal == REASON_POLICY_CHANGED)
        begin(dial);
    else
        deny(dial, &(struct decision){.reason = refusal, .rule = named.rule}, NULL);
}

void dial_start(struct flow *flow, enum path by_proxy, dial_handler *handler, void *owner)
{
    struct dial *dial = flow->dial = calloc(1, sizeof(*dial));

    if (!dial) {
        handler(owner, REASON_BUSY);
        return;
    }
    dial->flow = flow;
    dial->handler = handler;
    dial->owner = owner;
    dial->by_proxy = by_proxy;
    dial->approval.handler = on_answer;
    dial->failure = REASON_CONNECT_FAILED;
    dial->port = flow->target.port;
    begin(dial);
}
