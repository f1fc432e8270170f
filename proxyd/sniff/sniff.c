#include "proxyd/sniff/sniff.h"

#include <sys/socket.h>

#include "lib/tls/hello.h"
#include "proxyd/core/route.h"
#include "proxyd/sniff/resemblance.h"

static enum sniff_outcome deny(struct sniff_route *route, enum reason reason)
{
    route->decision = decision_deny(reason);
    return SNIFF_DENIED;
}

/*
 * On an inspected host, a request could hide in TLS that is not read, and in anything at all on a
 * web port. On other ports, protocols such as SSH have no Host to hide. They pass inside TLS too,
 * unless the origin might echo a secret in them.
 */
static bool needs_passthrough(const struct downstream *client, const struct sniff_route *route)
{
    if (!route->decision.inspects)
        return false;
    if (port_is_web(route->target.port))
        return true;
    return client->flow.inspected ? route->decision.secrets != 0
                                  : client->flow.protocol == FLOW_TLS;
}

/* For anything but HTTP. `server_name` is NULL unless a TLS hello has one. */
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
        return deny(route, client->flow.protocol == FLOW_TLS && !client->flow.inspected
                               ? REASON_NAME_REQUIRED
                               : REASON_PROTOCOL_NOT_ALLOWED);
    return needs_passthrough(client, route) ? deny(route, REASON_PASSTHROUGH_NEEDED) : SNIFF_OPAQUE;
}

enum sniff_outcome sniff_examine(struct downstream *client, bool ended, struct sniff_route *route)
{
    const struct slice bytes = buffer_slice(&client->pending);
    const bool is_plaintext = client->flow.inspected;
    struct authority server_name = {0};
    const enum tls_hello_result hello =
        is_plaintext ? HELLO_NOT_TLS : tls_hello_parse(bytes, &server_name.name);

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

    const enum resemblance to_http = resemblance_to_http(bytes);
    const enum resemblance to_tls = is_plaintext ? RESEMBLANCE_NONE : resemblance_to_tls(bytes);
    if (to_http == RESEMBLANCE_FOUND)
        return SNIFF_HTTP;
    if (to_tls == RESEMBLANCE_FOUND)
        client->flow.protocol = FLOW_TLS;
    else if (!ended && (to_http == RESEMBLANCE_UNDECIDED || to_tls == RESEMBLANCE_UNDECIDED))
        return SNIFF_UNDECIDED;
    return route_stream(client, NULL, route);
}

bool sniff_origin_starts_http2(const struct stream *origin)
{
    char frame[9]; /* a length of three bytes, the type, the flags and the stream's id */

    return !origin->layer &&
           recv(origin->watch.fd, frame, sizeof(frame), MSG_PEEK | MSG_DONTWAIT) == sizeof(frame) &&
           frame[0] == 0 &&
           slice_equal(slice_skip(SLICE_OF_OBJECT(frame), 3), SLICE("\4\0\0\0\0\0"));
}
