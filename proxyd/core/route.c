#include "proxyd/core/route.h"

#include "lib/base/text.h"

static struct decision decide(const struct flow *flow, const struct authority *target,
                              struct slice path)
{
    return path.size > 0 ? decide_request(flow_judge(flow), target, path)
                         : decide_connection(flow_judge(flow), target);
}

/* A stand-in means nothing but its name, so no address rule can make it a place to dial. */
static struct decision decide_dialled(const struct flow *flow, struct slice path)
{
    const struct authority target = flow_dialled(flow);
    return ipv4_is_stand_in(flow->address) ? decision_deny(REASON_NOT_ALLOWED)
                                           : decide(flow, &target, path);
}

/* A name that no rule speaks of may still be reached by a rule for the address that was dialled. */
static struct decision decide_name_or_address(const struct flow *flow, struct slice path,
                                              struct authority *target)
{
    struct decision by_name = decide(flow, target, path);

    if (by_name.forbidden ||
        (by_name.reason != REASON_NOT_ALLOWED && by_name.reason != REASON_DENIED_BY_CEILING))
        return by_name;

    struct decision by_address = decide_dialled(flow, path);
    if (by_address.verdict != VERDICT_ALLOW || by_address.by_star)
        return by_name;
    *target = flow_dialled(flow);
    return by_address;
}

struct decision route_by_address(struct flow *flow, struct authority *target)
{
    *target = flow_dialled(flow);
    if (ledger_find(&flow->sandbox->ledger, flow->address, &target->name) < 0)
        return decide_dialled(flow, SLICE(""));
    return decide_name_or_address(flow, SLICE(""), target);
}

bool route_is_explicit(const struct flow *flow)
{
    return flow->from_door ||
           (flow->address == config_gateway_address(flow_config(flow)) && flow->port != 443);
}

static struct decision route_pinned(const struct flow *flow, const struct authority *shown,
                                    struct slice path, struct authority *target)
{
    const struct authority by_address = flow_dialled(flow);
    bool named = flow->target.name.length > 0;
    bool silent = !shown || authority_same_host(shown, &by_address);

    *target = flow->target;
    if (flow->inspected && shown && (silent || (shown->port && shown->port != target->port)))
        return decision_deny(REASON_NAME_MISMATCH);
    if (named && silent && (port_is_web(target->port) || flow->inspected))
        return decision_deny(REASON_NAME_REQUIRED);
    if (named && !silent && !authority_same_host(shown, target)) {
        *target = *shown;
        target->port = flow->target.port;
        return decision_deny(REASON_NAME_MISMATCH);
    }
    return decide(flow, target, path);
}

struct decision route_by_name(struct flow *flow, const struct authority *shown, struct slice path,
                              struct authority *target)
{
    if (flow->pinned)
        return route_pinned(flow, shown, path, target);
    if (shown && route_is_explicit(flow)) {
        *target = *shown;
        target->port = shown->port ? shown->port : 80;
        return decide(flow, target, path);
    }
    if (shown && shown->name.length > 0) {
        *target = (struct authority){.name = shown->name, .port = flow->port};
        return decide_name_or_address(flow, path, target);
    }

    struct decision by_address = decide_dialled(flow, path);
    *target = flow_dialled(flow);
    if (!decision_allows(&by_address) &&
        ledger_find(&flow->sandbox->ledger, flow->address, &target->name) == 0)
        return decision_deny(REASON_NAME_REQUIRED);
    return by_address;
}

/* With one of these an origin may act on another method or path than the one that was judged. */
static bool has_override(const struct http_head *request)
{
    static const char *const names[] = {"X-HTTP-Method-Override", "X-HTTP-Method",
                                        "X-Method-Override", "X-Original-URL", "X-Rewrite-URL"};
    char name[32];

    for (size_t i = 0; i < request->fields.count; i++) {
        TEXT_COPY(name, request->fields.items[i].name);
        for (char *low; (low = strchr(name, '_'));) /* which CGI reads as a hyphen */
            *low = '-';
        for (size_t n = 0; n < ARRAY_SIZE(names); n++)
            if (slice_is_nocase(slice_of(name), names[n]))
                return true;
    }
    return slice_contains(request->target, "?_method=") ||
           slice_contains(request->target, "&_method=");
}

struct decision route_request(const struct flow *flow, const struct authority *target,
                              const struct http_head *request)
{
    struct decision decision = decide_dial(flow_judge(flow), target);
    struct slice path = request->target;

    if (!decision_allows(&decision) || !decision.by_request)
        return decision;
    if (has_override(request))
        return decision_deny(REASON_AMBIGUOUS_REQUEST);
    slice_cut(path, '?', &path, NULL);
    return decide_method_and_path(flow_judge(flow), target, request->method, path);
}
