#include "control/api/routes.h"

#include "control/api/execs.h"
#include "control/api/images.h"
#include "control/api/records.h"
#include "control/api/sandboxes.h"
#include "control/api/status.h"

static const struct route {
    const char *method, *path;
    call_step *handle;
} routes[] = {
    {"GET", "/v1/status", status_get},
    {"GET", "/v1/sandboxes", sandboxes_list},
    {"POST", "/v1/sandboxes", sandboxes_create},
    {"GET", "/v1/sandboxes/{id}", sandboxes_get},
    {"DELETE", "/v1/sandboxes/{id}", sandboxes_delete},
    {"PUT", "/v1/sandboxes/{id}/policy", sandboxes_put_policy},
    {"POST", "/v1/sandboxes/{id}/execs", execs_create},
    {"GET", "/v1/sandboxes/{id}/execs/{exec}/stream", execs_stream},
    {"GET", "/v1/images", images_list},
    {"POST", "/v1/images", images_build},
    {"GET", "/v1/records", records_get},
};

static bool match(const struct route *route, struct slice path, struct call *call)
{
    struct slice pattern = slice_of(route->path), wanted, given;
    size_t found = 0;

    while (slice_next(&pattern, '/', &wanted)) {
        if (!slice_next(&path, '/', &given))
            return false;
        if (slice_starts_with(wanted, "{")
                ? given.size == 0 ||
                      url_decode(given, call->parameters[found++], sizeof(call->parameters[0])) < 0
                : !slice_equal(wanted, given))
            return false;
    }
    return path.size == 0;
}

void routes_dispatch(struct call *call)
{
    const struct http_head *request = &call->exchange->request;
    char storage[64];
    struct buffer allowed = BUFFER_IN(storage);

    for (size_t i = 0; i < ARRAY_SIZE(routes); i++) {
        if (!match(&routes[i], http_path(request), call))
            continue;
        if (slice_is(request->method, routes[i].method)) {
            routes[i].handle(call);
            return;
        }
        buffer_format(&allowed, "%s%s", buffer_size(&allowed) ? ", " : "", routes[i].method);
    }
    if (buffer_size(&allowed) > 0)
        call_refuse_method(call, buffer_text(&allowed));
    else
        call_fail(call, PROBLEM_ROUTE_UNKNOWN, "there is no route %.*s",
                  SLICE_ARGS(slice_head(http_path(request), 200)));
}
