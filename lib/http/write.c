/* Serializes message heads. The declarations are in head.h. */
#include "lib/http/head.h"

/* Replaces CR, LF and NUL with spaces, so that untrusted text cannot inject a header line. */
static void add_without_line_breaks(struct buffer *out, struct slice text)
{
    char *space = buffer_reserve(out, text.size);
    if (!space)
        return;
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        space[i] = (char)(c == '\r' || c == '\n' || c == '\0' ? ' ' : c);
    }
    buffer_commit(out, text.size);
}

static void add_field(struct buffer *out, struct slice name, struct slice value)
{
    buffer_add(out, name);
    buffer_add(out, SLICE(": "));
    add_without_line_breaks(out, value);
    buffer_add(out, SLICE("\r\n"));
}

void http_write_fields(const struct http_fields *fields, struct buffer *out)
{
    for (size_t i = 0; i < fields->count; i++)
        add_field(out, fields->items[i].name, fields->items[i].value);
}

static void add_fields_and_framing(const struct http_head *head, struct buffer *out)
{
    http_write_fields(&head->fields, out);
    if (head->chunked) {
        buffer_add(out, SLICE("Transfer-Encoding: chunked\r\n"));
    } else if (head->has_length) {
        buffer_add(out, SLICE("Content-Length: "));
        buffer_add_decimal(out, head->length);
        buffer_add(out, SLICE("\r\n"));
    }
    if (head->upgrade.size > 0) {
        add_field(out, SLICE("Upgrade"), head->upgrade);
        buffer_add(out, SLICE("Connection: Upgrade\r\n"));
    } else if (!head->keep_alive) {
        buffer_add(out, SLICE("Connection: close\r\n"));
    } else if (head->is_http10) {
        buffer_add(out, SLICE("Connection: keep-alive\r\n"));
    }
    buffer_add(out, SLICE("\r\n"));
}

void http_write_request(const struct http_head *request, struct buffer *out)
{
    buffer_add(out, request->method);
    buffer_add(out, SLICE(" "));
    add_without_line_breaks(out, request->target);
    buffer_add_text(out, request->is_http10 ? " HTTP/1.0\r\n" : " HTTP/1.1\r\n");
    if (request->authority.size > 0 || !request->is_http10)
        add_field(out, SLICE("Host"), request->authority);
    if (request->accepts_trailers)
        buffer_add(out, SLICE("TE: trailers\r\n"));
    add_fields_and_framing(request, out);
}

void http_write_response(const struct http_head *response, struct buffer *out)
{
    buffer_add(out, SLICE("HTTP/1.1 "));
    buffer_add_decimal(out, response->status);
    buffer_add(out, SLICE(" "));
    add_without_line_breaks(out, response->phrase);
    buffer_add(out, SLICE("\r\n"));
    add_fields_and_framing(response, out);
}

const char *http_status_phrase(unsigned status)
{
    static const struct {
        unsigned status;
        const char *phrase;
    } phrases[] = {
        {100, "Continue"},
        {200, "OK"},
        {201, "Created"},
        {202, "Accepted"},
        {204, "No Content"},
        {206, "Partial Content"},
        {301, "Moved Permanently"},
        {302, "Found"},
        {304, "Not Modified"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {409, "Conflict"},
        {413, "Content Too Large"},
        {416, "Range Not Satisfiable"},
        {429, "Too Many Requests"},
        {500, "Internal Server Error"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
        {504, "Gateway Timeout"},
        {507, "Insufficient Storage"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(phrases); i++)
        if (phrases[i].status == status)
            return phrases[i].phrase;
    return "";
}
