#include "lib/policy/eval/decide_http.h"

#include "lib/formats/glob.h"
#include "lib/policy/override.h"

struct decision decide_origin_request(const struct eval_context *context,
                                      const struct authority *target,
                                      const struct http_head *request)
{
    const struct decision decision = decide_dial(context, target);
    struct slice path = request->target;

    if (!decision_allows(&decision) || !decision.by_request)
        return decision;
    if (override_in_head(request))
        return decision_deny(REASON_AMBIGUOUS_REQUEST);
    slice_cut(path, '?', &path, NULL);
    return decide_method_and_path(context, target, request->method, path);
}

static bool is_query(const struct registry *registry, struct slice path)
{
    for (struct slice rest = slice_of(ecosystem_describe(registry->ecosystem)->query_paths), glob;
         slice_next_word(&rest, &glob);)
        if (glob_matches(glob, path))
            return true;
    return false;
}

struct decision decide_registry_request(const struct decision *routed, struct slice method,
                                        struct slice path, bool is_decoded)
{
    const bool is_read = slice_is(method, "GET") || slice_is(method, "HEAD") ||
                         (slice_is(method, "POST") && is_query(routed->registry, path));

    if (is_read && is_decoded)
        return *routed;
    return (struct decision){.reason = is_read ? REASON_BAD_REQUEST : REASON_REGISTRY_READ_ONLY,
                             .registry = routed->registry};
}
