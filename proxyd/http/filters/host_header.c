/*
 * Rewrites Host in the two cases where the client's own would reach the wrong site.
 *
 * A request that names no host, or only an address, was judged by the name that the guest looked
 * up. It gets that name, or a shared server would hand it to its default site.
 *
 * A service on the host's loopback often answers only to localhost, to guard against DNS rebinding.
 * It gets that name in Host and Origin, and its redirects are translated back.
 */
#include "lib/base/text.h"
#include "proxyd/http/filters/table.h"

struct host_header_state {
    struct buffer host, origin, location; /* the new values */
    bool is_translated;                   /* NAME_OF_HOST has become localhost */
};

/* If `*value` is `from`, or a URL at `from`, points it at a copy in `storage` that has `to`. */
static bool replace_host(struct slice *value, const char *from, const char *to,
                         struct buffer *storage)
{
    struct slice rest = *value;

    if (!slice_strip_prefix(&rest, "http://"))
        slice_strip_prefix(&rest, "https://");

    const struct slice scheme = slice_head(*value, value->size - rest.size);
    if (!slice_strip_prefix_nocase(&rest, from) || (rest.size > 0 && !strchr(":/", rest.data[0])))
        return false;
    buffer_free(storage);
    *storage = BUFFER_UP_TO(HTTP_HEAD_MAX);
    buffer_format(storage, "%.*s%s%.*s", SLICE_ARGS(scheme), to, SLICE_ARGS(rest));
    if (!storage->failed)
        *value = buffer_slice(storage);
    return !storage->failed;
}

static void replace_in_field(struct http_fields *fields, const char *name, const char *from,
                             const char *to, struct buffer *storage)
{
    for (size_t i = 0; i < fields->count; i++)
        if (slice_is_nocase(fields->items[i].name, name) &&
            replace_host(&fields->items[i].value, from, to, storage))
            return;
}

static bool names_no_host(struct slice authority)
{
    struct authority parsed;

    if (authority.size > 0 && !ascii_is_digit(authority.data[0]) &&
        !slice_contains(authority, "::") && authority.data[0] != '[')
        return false;
    return authority_parse(authority, &parsed) < 0 || parsed.name.length == 0;
}

static enum filter_result prepare(struct filter_request *request, void *state,
                                  struct http_head *head)
{
    struct host_header_state *names = state;
    const struct authority *target = &request->target;

    if (request->decision.destination == DESTINATION_HOST) {
        names->is_translated =
            replace_host(&head->authority, NAME_OF_HOST, "localhost", &names->host);
        replace_in_field(&head->fields, "Origin", NAME_OF_HOST, "localhost", &names->origin);
        return FILTER_CONTINUE;
    }
    /* Without inspection, a service on another port may want its address, as Chromium's does. */
    if (target->name.length == 0 || !(request->decision.inspects || port_is_web(target->port)) ||
        !names_no_host(head->authority))
        return FILTER_CONTINUE;
    buffer_free(&names->host);
    names->host = BUFFER_UP_TO(sizeof(struct authority_text));
    buffer_add_text(&names->host,
                    authority_format(target, request->flow->inspected ? 443 : 80).text);
    head->authority = buffer_slice(&names->host);
    return names->host.failed ? filter_fail(request, REASON_BUSY, NULL) : FILTER_CONTINUE;
}

static enum filter_result response_head(struct filter_request *request, void *state,
                                        struct http_head *response)
{
    struct host_header_state *names = state;

    (void)request;
    if (names->is_translated)
        replace_in_field(&response->fields, "Location", "localhost", NAME_OF_HOST,
                         &names->location);
    return FILTER_CONTINUE;
}

static void release(void *state)
{
    struct host_header_state *names = state;

    buffer_free(&names->host);
    buffer_free(&names->origin);
    buffer_free(&names->location);
}

const struct http_filter host_header_filter = {
    .state_size = sizeof(struct host_header_state),
    .prepare = prepare,
    .response_head = response_head,
    .release = release,
};
