#include "proxyd/sniff/sniff.h"

#include "lib/tls/hello.h"
#include "proxyd/core/route.h"

static enum sniff_outcome deny(struct sniff_route *route, enum reason reason)
{
    route->decision = decision_deny(reason);
    return SNIFF_DENIED;
}

/* For anything but plain HTTP. `server_name` is NULL unless a TLS hello has one. */
static enum sniff_outcome route_stream(const struct downstream *client,
                                       const struct authority *server_name,
                                       struct sniff_route *route)
{
    const struct decision *decision = &route->decision;

    route->decision = route_by_name(client, server_name, SLICE(""), &route->target);
    if (!decision_allows(decision))
        return SNIFF_DENIED;
    if (decision->inspects && server_name && route->target.name.length > 0)
        return SNIFF_INSPECT;

    /* The remaining targets either accept opaque bytes, or can be served only over HTTP. */
    if (decision->registry)
        return deny(route, REASON_REGISTRY_GOVERNED);
    if (decision_is_local(decision))
        return deny(route, REASON_PROTOCOL_NOT_ALLOWED);
    if (decision->by_request)
        return deny(route, client->flow.protocol == FLOW_TLS ? REASON_NAME_REQUIRED
                                                             : REASON_PROTOCOL_NOT_ALLOWED);
    return SNIFF_OPAQUE;
}

enum sniff_outcome sniff_assume_opaque(const struct downstream *client, struct sniff_route *route)
{
    return route_stream(client, NULL, route);
}

enum sniff_outcome sniff_examine(struct downstream *client, bool ended, struct sniff_route *route)
{
    const struct slice bytes = buffer_slice(&client->pending);
    struct authority server_name = {0};
    const enum tls_hello_result hello = tls_hello_parse(bytes, &server_name.name);

    /* One byte is too little to recognise TLS by. */
    if (hello != HELLO_NOT_TLS && bytes.size > 1) {
        if (hello == HELLO_INCOMPLETE && !ended)
            return SNIFF_PARTIAL_HELLO;
        client->flow.protocol = FLOW_TLS;
        if (hello == HELLO_NAMED || hello == HELLO_NO_NAME)
            return route_stream(client, hello == HELLO_NAMED ? &server_name : NULL, route);
        route->target = downstream_known_target(client);
        return deny(route, hello == HELLO_BAD_NAME ? REASON_BAD_NAME : REASON_BAD_HELLO);
    }

    const enum http_sniff_result guess =
        hello == HELLO_NOT_TLS ? http_sniff_request(bytes) : HTTP_SNIFF_MAYBE;
    if (guess == HTTP_SNIFF_YES)
        return SNIFF_HTTP;
    if (guess == HTTP_SNIFF_NO || ended)
        return route_stream(client, NULL, route);
    return SNIFF_UNDECIDED;
}
