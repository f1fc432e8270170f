#include "proxyd/core/route.h"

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
    return ipv4_range_contains(flow_config(flow)->stand_ins, flow->address)
               ? decision_deny(REASON_NOT_ALLOWED)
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

bool route_silent_client(const struct flow_info *flow, struct authority *target)
{
    struct authority found = flow_original_destination(flow);

    if (address_map_find(&flow->sandbox->address_map, flow->address, &found.name) !=
        ADDRESS_MAP_SOLE_NAME)
        return false;

    const struct decision decision = evaluate(flow, &found, SLICE(""));
    if (!decision_allows(&decision) || route_awaits_client(&decision, found.port))
        return false;
    *target = found;
    return true;
}

bool route_is_explicit(const struct flow_info *flow)
{
    return flow->via_listener ||
           (flow->address == config_gateway_address(flow_config(flow)) && flow->port != 443);
}

static bool is_loopback_name(const struct authority *named)
{
    const struct address ipv4 = address_from_ipv4(INADDR_LOOPBACK), ipv6 = {{[15] = 1}};

    if (named->name.length > 0)
        return slice_is(hostname_slice(&named->name), "localhost");
    return address_equal(&named->address, &ipv4) || address_equal(&named->address, &ipv6);
}

/*
 * A service on the host's loopback may be called by the name that it has there, and a Kubernetes
 * Service by a name that the pod's search list completes.
 */
static bool names_target(const struct flow_info *flow, const struct authority *named,
                         const struct authority *target)
{
    return authority_same_host(named, target) ||
           cluster_is_short_for(&flow_policy_context(flow)->pod, &named->name, &target->name) ||
           (slice_is(hostname_slice(&target->name), NAME_OF_HOST) && is_loopback_name(named));
}

static bool is_original_address(const struct flow_info *flow, const struct authority *named)
{
    const struct authority original = flow_original_destination(flow);
    return authority_same_host(named, &original);
}

/* The target is fixed, so the client's name can only agree with it or be denied. */
static struct decision route_pinned(const struct downstream *client, const struct authority *named,
                                    struct slice path, struct authority *target)
{
    const struct flow_info *flow = &client->flow;
    const struct decision decision = evaluate(flow, &client->target, path);

    *target = client->target;
    if (!named)
        return decision;
    if (flow->inspected && named->port && named->port != target->port)
        return decision_deny(REASON_NAME_MISMATCH);
    if (names_target(flow, named, target))
        return decision;
    if (is_original_address(flow, named))
        return flow->inspected ? decision_deny(REASON_NAME_MISMATCH) : decision;
    /* A rule for an address covers every site there. The rule "*" does not, under inspection. */
    if (target->name.length == 0 && !decision.inspects)
        return decision;
    *target = *named;
    target->port = client->target.port;
    return decision_deny(REASON_NAME_MISMATCH);
}

/* For a client on a web port that has sent no name, or one that only the host can resolve. */
static struct decision route_by_lookup(const struct flow_info *flow, const struct authority *named,
                                       struct slice path, struct authority *target)
{
    const struct decision by_address = evaluate_original_address(flow, path);

    *target = flow_original_destination(flow);
    if ((by_address.verdict == VERDICT_ALLOW && !by_address.by_star) ||
        address_map_find(&flow->sandbox->address_map, flow->address, &target->name) < 0)
        return by_address;
    if (named && !is_original_address(flow, named) && !names_target(flow, named, target))
        return decision_deny(REASON_NAME_MISMATCH);
    return evaluate(flow, target, path);
}

/*
 * A pod's client sends the name that it was given, such as "web", and not the one that its resolver
 * found. The address that it connected to tells which Service that was, if any.
 */
static struct hostname complete_name(const struct flow_info *flow, const struct hostname *named)
{
    const struct pod_location *pod = &flow_policy_context(flow)->pod;
    struct hostname looked_up;

    if (pod->pod_namespace &&
        address_map_find(&flow->sandbox->address_map, flow->address, &looked_up) >= 0 &&
        cluster_is_short_for(pod, named, &looked_up))
        return looked_up;
    return *named;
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
    if (named && named->name.length > 0 && !is_loopback_name(named)) {
        *target = (struct authority){.name = complete_name(flow, &named->name), .port = flow->port};
        return evaluate_name_or_address(flow, path, target);
    }
    return route_by_lookup(flow, named, path, target);
}
