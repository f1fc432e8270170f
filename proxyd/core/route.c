#include "proxyd/core/route.h"

#include "lib/base/text.h"

static struct decision evaluate(const struct flow_info *flow, const struct authority *target,
                                struct slice path)
{
    return path.size > 0 ? decide_request(flow_policy_context(flow), target, path)
                         : decide_connection(flow_policy_context(flow), target);
}

/* A stand-in address is only a label for a name, so no address rule can allow it. */
static struct decision evaluate_original_address(const struct flow_info *flow, struct slice path)
{
    const struct authority target = flow_original_destination(flow);
    return ipv4_is_stand_in(flow->address) ? decision_deny(REASON_NOT_ALLOWED)
                                           : evaluate(flow, &target, path);
}

/*
 * If no rule mentions the name, a rule for the address that the guest connected to may still allow
 * it. The target then becomes that address.
 */
static struct decision evaluate_name_or_address(const struct flow_info *flow, struct slice path,
                                                struct authority *target)
{
    struct decision by_name = evaluate(flow, target, path);

    if (by_name.forbidden ||
        (by_name.reason != REASON_NOT_ALLOWED && by_name.reason != REASON_DENIED_BY_CEILING))
        return by_name;

    struct decision by_address = evaluate_original_address(flow, path);
    if (by_address.verdict != VERDICT_ALLOW || by_address.by_star)
        return by_name;
    *target = flow_original_destination(flow);
    return by_address;
}

struct decision route_by_address(const struct flow_info *flow, struct authority *target)
{
    *target = flow_original_destination(flow);
    if (address_map_find(&flow->sandbox->address_map, flow->address, &target->name) < 0)
        return evaluate_original_address(flow, SLICE(""));
    return evaluate_name_or_address(flow, SLICE(""), target);
}

bool route_is_explicit(const struct flow_info *flow)
{
    return flow->via_listener ||
           (flow->address == config_gateway_address(flow_config(flow)) && flow->port != 443);
}

/* The target is fixed, so the client's name can only agree with it or be denied. */
static struct decision route_pinned(const struct downstream *client, const struct authority *named,
                                    struct slice path, struct authority *target)
{
    const struct flow_info *flow = &client->flow;
    const struct authority by_address = flow_original_destination(flow);
    bool has_name = client->target.name.length > 0;
    bool names_no_host = !named || authority_same_host(named, &by_address);

    *target = client->target;
    if (flow->inspected && named && (names_no_host || (named->port && named->port != target->port)))
        return decision_deny(REASON_NAME_MISMATCH);
    if (has_name && names_no_host && (port_is_web(target->port) || flow->inspected))
        return decision_deny(REASON_NAME_REQUIRED);
    if (has_name && !names_no_host && !authority_same_host(named, target)) {
        *target = *named;
        target->port = client->target.port;
        return decision_deny(REASON_NAME_MISMATCH);
    }
    return evaluate(flow, target, path);
}

struct decision route_by_name(const struct downstream *client, const struct authority *named,
                              struct slice path, struct authority *target)
{
    const struct flow_info *flow = &client->flow;

    if (client->pinned)
        return route_pinned(client, named, path, target);
    if (named && route_is_explicit(flow)) {
        *target = *named;
        target->port = named->port ? named->port : 80;
        return evaluate(flow, target, path);
    }
    if (named && named->name.length > 0) {
        *target = (struct authority){.name = named->name, .port = flow->port};
        return evaluate_name_or_address(flow, path, target);
    }

    struct decision by_address = evaluate_original_address(flow, path);
    *target = flow_original_destination(flow);
    if (!decision_allows(&by_address) &&
        address_map_find(&flow->sandbox->address_map, flow->address, &target->name) == 0)
        return decision_deny(REASON_NAME_REQUIRED);
    return by_address;
}

/* These could make an origin act on another method or path than the one that the policy saw. */
static bool has_override(const struct http_head *request)
{
    static const char *const names[] = {"X-HTTP-Method-Override", "X-HTTP-Method",
                                        "X-Method-Override", "X-Original-URL", "X-Rewrite-URL"};
    char name[32];

    for (size_t i = 0; i < request->fields.count; i++) {
        TEXT_COPY(name, request->fields.items[i].name);
        /* CGI reads an underscore as a hyphen. */
        for (char *underscore; (underscore = strchr(name, '_'));)
            *underscore = '-';
        for (size_t n = 0; n < ARRAY_SIZE(names); n++)
            if (slice_is_nocase(slice_of(name), names[n]))
                return true;
    }
    return slice_contains(request->target, "?_method=") ||
           slice_contains(request->target, "&_method=");
}

struct decision route_request(const struct flow_info *flow, const struct authority *target,
                              const struct http_head *request)
{
    struct decision decision = decide_dial(flow_policy_context(flow), target);
    struct slice path = request->target;

    if (!decision_allows(&decision) || !decision.by_request)
        return decision;
    if (has_override(request))
        return decision_deny(REASON_AMBIGUOUS_REQUEST);
    slice_cut(path, '?', &path, NULL);
    return decide_method_and_path(flow_policy_context(flow), target, request->method, path);
}
