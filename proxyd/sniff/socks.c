#include "proxyd/sniff/socks.h"

#include "lib/base/clock.h"
#include "lib/net/socks.h"
#include "proxyd/core/records.h"
#include "proxyd/upstream/dial.h"
#include "proxyd/sniff/sniff.h"
#include "proxyd/core/route.h"

static enum socks_code code_for(enum reason reason)
{
    unsigned status = reason_describe(reason)->http_status;

    if (reason == REASON_NONE || reason == REASON_CONNECT_REFUSED)
        return reason == REASON_NONE ? SOCKS_SUCCEEDED : SOCKS_REFUSED;
    if (reason == REASON_PROTOCOL_NOT_ALLOWED)
        return SOCKS_COMMAND_UNSUPPORTED;
    return status < 500 ? SOCKS_NOT_ALLOWED : status == 503 ? SOCKS_FAILED : SOCKS_HOST_UNREACHABLE;
}

static void reply(void *owner, enum reason failure)
{
    struct flow *flow = owner;
    const struct socks_reply answer = socks_reply_for(code_for(failure));

    if (stream_write(&flow->guest, SLICE_OF_OBJECT(answer)) != sizeof(answer))
        flow_end(flow, REASON_CONNECTION_RESET);
    else if (failure != REASON_NONE)
        flow_end(flow, REASON_NONE);
    else
        greeting_begin_pinned(flow);
}

static void take_request(struct flow *flow)
{
    struct slice rest = buffer_slice(&flow->unsent);
    int status = socks_read_request(&rest, &flow->target);

    if (status == -EAGAIN)
        return;
    buffer_consume(&flow->unsent, buffer_size(&flow->unsent) - rest.size);
    stream_want(&flow->guest, 0);
    stream_hand_over(&flow->guest, NULL, NULL);

    struct decision decision =
        status == 0 ? decide_connection(flow_judge(flow), &flow->target)
                    : decision_deny(status == -EINVAL    ? REASON_BAD_NAME
                                    : status == -ENOTSUP ? REASON_PROTOCOL_NOT_ALLOWED
                                                         : REASON_BAD_REQUEST);
    if (!decision_allows(&decision))
        contact_record_denial(flow, &flow->target, &decision, NULL);
    if (!decision_allows(&decision) || route_awaits_client(&decision, flow->target.port))
        reply(flow, decision_allows(&decision) ? REASON_NONE : decision.reason);
    else
        dial_start(flow, PATH_PROXY_TUNNEL, reply, flow);
}

static void on_ready(void *owner, unsigned ready)
{
    struct flow *flow = owner;
    ssize_t got = stream_read(&flow->guest, &flow->unsent, KIB);

    (void)ready;
    if (got > 0)
        take_request(flow);
    else if (got != -EAGAIN)
        flow_end(flow, REASON_NONE);
}

void socks_begin(struct flow *flow)
{
    flow->protocol = "socks";
    flow->deadline_ms = clock_now_ms() + flow_config(flow)->timeouts.greeting_ms;
    stream_hand_over(&flow->guest, on_ready, flow);
    stream_want(&flow->guest, WATCH_READ);
    take_request(flow);
}
