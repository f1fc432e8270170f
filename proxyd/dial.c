#include "proxyd/dial.h"

#include <netinet/tcp.h>
#include <sys/socket.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "proxyd/contact.h"

enum {
    ATTEMPT_DELAY_MS = 250,
    ATTEMPTS_AT_ONCE = 3,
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
    struct resolver_wait wait;
    struct timer timer;
    uint64_t deadline_ms;
    struct resolution allowed;
    size_t started;
    enum reason failure; /* the most telling so far */
    struct attempt attempts[ATTEMPTS_AT_ONCE];
};

/* A registry's host is dialled only where a network rule, and not the cache alone, allows it. */
static struct decision judge_target(const struct flow *flow)
{
    struct decision decision = decide_connection(flow_judge(flow), &flow->target);
    return decision.registry && !decision.rule ? decision_deny(REASON_REGISTRY_GOVERNED) : decision;
}

static bool allows_address(const struct flow *flow, const struct decision *named,
                           const struct address *address)
{
    struct decision decision = decide_resolved(flow_judge(flow), named, address, flow->target.port);
    return decision_allows(&decision);
}

bool dial_is_still_allowed(const struct flow *flow)
{
    if (!flow->dial && !flow->in_contact)
        return true;

    struct decision named = judge_target(flow);
    bool allowed = decision_allows(&named) && (flow->web || !named.registry);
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
    resolver_cancel(&dial->wait);
    timer_stop(&dial->timer);
    for (size_t i = 0; i < ARRAY_SIZE(dial->attempts); i++)
        watch_close(&dial->attempts[i].watch);
    free(dial);
    flow->dial = NULL;
}

static void finish(struct dial *dial, enum reason failure)
{
    dial_handler *handler = dial->handler;
    void *owner = dial->owner;

    if (failure != REASON_NONE)
        contact_close(dial->flow, failure);
    dial_cancel(dial->flow);
    handler(owner, failure);
}

static void ignore_events(void *owner, unsigned ready)
{
    (void)owner;
    (void)ready;
}

static void win(struct dial *dial, size_t address, int fd)
{
    struct flow *flow = dial->flow;

    flow->origin_address = dial->allowed.addresses[address];
    stream_open(&flow->origin, flow_proxy(flow)->worker.loop, fd, ignore_events, NULL);
    finish(dial, REASON_NONE);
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
    socklen_t size =
        address_to_socket(&dial->allowed.addresses[address], dial->flow->target.port, &peer);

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

/* Returns the socket if it has connected already, as it does to an origin on this machine. */
static int start_attempt(struct dial *dial)
{
    size_t address = dial->started++;
    int family = address_is_ipv4(&dial->allowed.addresses[address]) ? AF_INET : AF_INET6;
    CLEANUP(fd_close) int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int status = fd < 0 ? errno_code() : socket_set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);

    if (status == 0)
        status = try_connect(dial, fd, address);
    if (status == -EINPROGRESS)
        status = try_connect(dial, fd, address);
    if (status != -EINPROGRESS)
        return status < 0 ? status : fd_take(&fd);

    /* The oldest attempt makes way. */
    struct attempt *attempt = &dial->attempts[0];
    for (struct attempt *other = attempt; other < dial->attempts + ATTEMPTS_AT_ONCE; other++)
        if (watch_is_open(&attempt->watch) &&
            (!watch_is_open(&other->watch) || other->address < attempt->address))
            attempt = other;
    watch_close(&attempt->watch);
    attempt->dial = dial;
    attempt->address = address;
    watch_init(&attempt->watch, flow_proxy(dial->flow)->worker.loop, fd_take(&fd), on_attempt_ready,
               attempt);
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
            timer_start(&dial->timer, ATTEMPT_DELAY_MS);
            return;
        }
        note_failure(dial, result);
    }
    for (size_t i = 0; i < ARRAY_SIZE(dial->attempts); i++)
        waiting |= watch_is_open(&dial->attempts[i].watch);
    if (waiting && now_ms < dial->deadline_ms)
        timer_start(&dial->timer, dial->deadline_ms - now_ms);
    else
        finish(dial, waiting ? REASON_CONNECT_TIMEOUT : dial->failure);
}

static void deny(struct dial *dial, const struct decision *decision, const struct address *resolved)
{
    contact_record_denial(dial->flow, &dial->flow->target, decision, resolved);
    finish(dial, decision->reason);
}

static void on_resolved(void *owner, const struct resolution *found)
{
    struct dial *dial = owner;
    struct flow *flow = dial->flow;
    struct decision named = judge_target(flow);

    for (size_t i = 0; i < found->count; i++)
        if (allows_address(flow, &named, &found->addresses[i]))
            dial->allowed.addresses[dial->allowed.count++] = found->addresses[i];
    if (found->count > 0 && dial->allowed.count == 0) {
        struct decision refusal =
            decide_resolved(flow_judge(flow), &named, &found->addresses[0], flow->target.port);
        deny(dial, &refusal, &found->addresses[0]);
    } else if (contact_open(flow, &named) < 0) {
        const struct decision refusal = decision_deny(REASON_LOG_FULL);
        deny(dial, &refusal, NULL);
    } else if (found->count == 0) {
        finish(dial, found->reason);
    } else {
        dial->deadline_ms = clock_now_ms() + flow_config(flow)->timeouts.connect_ms;
        advance(dial);
    }
}

void dial_start(struct flow *flow, dial_handler *handler, void *owner)
{
    struct proxy *proxy = flow_proxy(flow);
    struct decision named = judge_target(flow);
    struct dial *dial = flow->dial = calloc(1, sizeof(*dial));

    if (!dial) {
        handler(owner, REASON_BUSY);
        return;
    }
    dial->flow = flow;
    dial->handler = handler;
    dial->owner = owner;
    dial->failure = REASON_CONNECT_FAILED;
    dial->wait = (struct resolver_wait){.handler = on_resolved, .owner = dial};
    timer_init(&dial->timer, proxy->worker.loop, advance, dial);
    if (!decision_allows(&named)) {
        deny(dial, &named, NULL);
    } else if (flow->target.name.length == 0) {
        on_resolved(dial, &(struct resolution){.count = 1, .addresses = {flow->target.address}});
    } else {
        const struct resolution *known = resolver_ask(&proxy->resolver, &flow->target.name,
                                                      &flow->sandbox->member.identity, &dial->wait);
        if (known)
            on_resolved(dial, known);
    }
}
