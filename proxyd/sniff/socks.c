#include "proxyd/sniff/socks.h"

#include "lib/net/socks.h"

int socks_take_request(struct downstream *client, struct decision *decision)
{
    struct slice rest = buffer_slice(&client->pending);
    const int status = socks_read_request(&rest, &client->target);

    if (status == -EAGAIN)
        return status;
    buffer_consume(&client->pending, buffer_size(&client->pending) - rest.size);
    if (status == 0)
        *decision = decide_connection(flow_policy_context(&client->flow), &client->target);
    else if (status == -EINVAL)
        *decision = decision_deny(REASON_BAD_NAME);
    else if (status == -ENOTSUP)
        *decision = decision_deny(REASON_PROTOCOL_NOT_ALLOWED);
    else
        *decision = decision_deny(REASON_BAD_REQUEST);
    return 0;
}

static enum socks_code code_for(enum reason reason)
{
    const unsigned http_status = reason_describe(reason)->http_status;

    if (reason == REASON_NONE)
        return SOCKS_SUCCEEDED;
    if (reason == REASON_CONNECT_REFUSED)
        return SOCKS_REFUSED;
    if (reason == REASON_PROTOCOL_NOT_ALLOWED)
        return SOCKS_COMMAND_UNSUPPORTED;
    if (http_status < 500)
        return SOCKS_NOT_ALLOWED;
    return http_status == 503 ? SOCKS_FAILED : SOCKS_HOST_UNREACHABLE;
}

int socks_send_reply(struct downstream *client, enum reason reason)
{
    const struct socks_reply reply = socks_reply_for(code_for(reason));
    return stream_write(&client->stream, SLICE_OF_OBJECT(reply)) == sizeof(reply) ? 0 : -EPIPE;
}
