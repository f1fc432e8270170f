/*
 * Replaces any secret that an origin echoes with its placeholder: in the response's head, body and
 * trailers. The texts to look for are the request's `scrubber`, which other filters fill.
 */
#include "proxyd/http/filters/secrets.h"
#include "proxyd/http/filters/table.h"

/* A larger response keeps its length, and an echoed secret is replaced by as many bytes. */
#define RESIZABLE_MAX MIB

enum {
    FLUSH_MS = 200 /* how long to wait for the rest of what may be the first bytes of a secret */
};

struct scrub_state {
    struct buffer text; /* the changed parts of the most recent head or trailers */
    bool is_framed;     /* WebSocket or gRPC: frames count their bytes, and must not be delayed */
};

void filter_ask_for_plain_response(struct http_head *head)
{
    http_field_remove(&head->fields, "Accept-Encoding");
    http_field_remove(&head->fields, "Grpc-Accept-Encoding");
    http_field_remove(&head->fields, "Sec-WebSocket-Extensions");
    if (head->fields.count < HTTP_FIELDS_MAX)
        http_field_add(&head->fields, "Accept-Encoding", SLICE("identity"));
}

static enum filter_result prepare(struct filter_request *request, void *state,
                                  struct http_head *head)
{
    (void)state;
    if (secrets_usable_in(request))
        filter_ask_for_plain_response(head);
    return FILTER_CONTINUE;
}

/* Scrubs every name and value, and the reason phrase unless that is NULL. */
static int scrub_fields(struct scrubber *scrubber, struct buffer *text, struct http_fields *fields,
                        struct slice *phrase)
{
    struct slice *parts[2 * HTTP_FIELDS_MAX + 1];
    const bool keeps_size = scrubber->keeps_size;
    size_t count = 0, changed = 0;

    for (size_t i = 0; i < fields->count; i++) {
        parts[count++] = &fields->items[i].name;
        parts[count++] = &fields->items[i].value;
    }
    if (phrase)
        parts[count++] = phrase;

    buffer_free(text);
    *text = BUFFER_SENSITIVE(2 * HTTP_HEAD_MAX);
    scrubber->keeps_size = false;
    for (size_t i = 0; i < count; i++) {
        const size_t before = buffer_size(text);
        if (!scrubber_matches(scrubber, *parts[i]))
            continue;
        scrubber_feed(scrubber, *parts[i], text);
        scrubber_finish(scrubber, text);
        parts[i]->size = buffer_size(text) - before;
        parts[changed++] = parts[i];
    }
    scrubber->keeps_size = keeps_size;
    return filter_bind_slices(text, parts, changed);
}

static bool is_encoded(const struct http_fields *fields)
{
    for (const struct http_field *field = fields->items; field < fields->items + fields->count;
         field++)
        if ((slice_is_nocase(field->name, "Content-Encoding") ||
             slice_is_nocase(field->name, "Sec-WebSocket-Extensions")) &&
            field->value.size > 0 && !slice_is_nocase(field->value, "identity"))
            return true;
    return false;
}

static enum filter_result response_head(struct filter_request *request, void *state,
                                        struct http_head *response)
{
    struct scrub_state *scrub = state;
    struct scrubber *scrubber = &request->scrubber;

    if (scrubber->count == 0)
        return FILTER_CONTINUE;

    const bool has_body =
        response->status == 101 ||
        (http_response_has_body(response, request->head->method) && !response->ends_stream &&
         !(response->has_length && response->length == 0));
    if (has_body && is_encoded(&response->fields))
        return filter_fail(request, REASON_RESPONSE_ENCODED, NULL);
    scrub->is_framed =
        response->status == 101 ||
        slice_starts_with(http_field_find(&response->fields, "Content-Type"), "application/grpc");
    scrubber->keeps_size =
        scrub->is_framed || response->status == 206 || response->length > RESIZABLE_MAX;
    if (has_body && !scrubber->keeps_size)
        response->has_length = false;
    if (scrub_fields(scrubber, &scrub->text, &response->fields, &response->phrase) < 0)
        return filter_fail(request, REASON_BAD_RESPONSE, NULL);
    filter_transform_response(request);
    return FILTER_CONTINUE;
}

static enum filter_result response_data(struct filter_request *request, void *state,
                                        struct slice data, enum filter_piece piece,
                                        struct buffer *out)
{
    const struct scrub_state *scrub = state;
    struct scrubber *scrubber = &request->scrubber;

    switch (piece) {
    case FILTER_PIECE_MORE:
        scrubber_feed(scrubber, data, out);
        if (scrub->is_framed)
            scrubber_flush(scrubber, out);
        else if (buffer_size(&scrubber->pending) > 0 && !scrubber->keeps_size)
            filter_wake_after(request, FLUSH_MS);
        break;
    case FILTER_PIECE_IDLE:
        scrubber_flush(scrubber, out);
        break;
    case FILTER_PIECE_LAST:
        scrubber_finish(scrubber, out);
        break;
    }
    return FILTER_CONTINUE;
}

static enum filter_result response_trailers(struct filter_request *request, void *state,
                                            struct http_fields *trailers)
{
    struct scrub_state *scrub = state;

    if (scrub_fields(&request->scrubber, &scrub->text, trailers, NULL) < 0)
        return filter_fail(request, REASON_BUSY, NULL);
    return FILTER_CONTINUE;
}

static void release(void *state)
{
    struct scrub_state *scrub = state;
    buffer_free(&scrub->text);
}

const struct http_filter scrub_filter = {
    .state_size = sizeof(struct scrub_state),
    .prepare = prepare,
    .response_head = response_head,
    .response_data = response_data,
    .response_trailers = response_trailers,
    .release = release,
};
