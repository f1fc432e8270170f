#include "lib/http/lenient.h"

#include <errno.h>

/* A repair may add a carriage return to each line, and a field for each item of a list. */
#define REPAIRED_MAX (3 * HTTP_HEAD_MAX)

int http_lenient_head_size(struct slice input, size_t *scanned)
{
    struct slice rest = slice_skip(slice_head(input, HTTP_HEAD_MAX), *scanned), line;

    while (slice_cut(rest, '\n', &line, &rest)) {
        if (line.size == 0 || slice_is(line, "\r"))
            return (int)(*scanned + line.size + 1);
        *scanned += line.size + 1;
    }
    return input.size >= HTTP_HEAD_MAX ? -EMSGSIZE : -EAGAIN;
}

/* Takes a line off `rest`, together with the lines that continue it. */
static struct slice take_unfolded(struct slice *rest)
{
    const struct slice start = *rest;

    while (slice_cut(*rest, '\n', NULL, rest) &&
           (slice_starts_with(*rest, " ") || slice_starts_with(*rest, "\t")))
        continue;
    return slice_head(start, start.size - rest->size);
}

/* Joins folded lines with one space, and writes a space for any control character. */
static void add_clean_text(struct slice text, struct buffer *out)
{
    struct slice line;

    for (bool is_first = true; slice_next(&text, '\n', &line); is_first = false) {
        buffer_add_text(out, is_first ? "" : " ");
        line = slice_trim(line);
        for (size_t i = 0; i < line.size; i++) {
            const uint8_t byte = (uint8_t)line.data[i];
            buffer_add_integer(out, (byte < ' ' && byte != '\t') || byte == 0x7f ? ' ' : byte, 1);
        }
    }
}

static void add_field(struct slice name, struct slice value, struct buffer *out)
{
    buffer_add(out, name);
    buffer_add_text(out, ": ");
    add_clean_text(slice_trim(value), out);
    buffer_add_text(out, "\r\n");
}

/* Fails for a coding other than chunked, which a client would have had to ask for. */
static int read_codings(struct slice list, bool *is_chunked)
{
    struct slice coding;

    while (slice_next(&list, ',', &coding)) {
        coding = slice_trim(coding);
        if (slice_is_nocase(coding, "chunked"))
            *is_chunked = true;
        else if (coding.size > 0 && !slice_is_nocase(coding, "identity"))
            return -EBADMSG;
    }
    return 0;
}

static int repair_fields(struct slice text, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer lengths = BUFFER_UP_TO(KIB);
    bool is_chunked = false;

    for (struct slice line; (line = take_unfolded(&text)).size > 0;) {
        struct slice written, value, item;
        if (!slice_cut(line, ':', &written, &value) || !http_is_token(slice_trim(written)))
            continue;

        const struct slice name = slice_trim(written);
        const bool is_coding = slice_is_nocase(name, "Transfer-Encoding");
        if (!is_coding && !slice_is_nocase(name, "Content-Length")) {
            add_field(name, value, out);
            continue;
        }
        /* Clients disagree on whether a framing field with a space around its name counts. */
        if (name.size != written.size || (is_coding && read_codings(value, &is_chunked) < 0))
            return -EBADMSG;
        while (!is_coding && slice_next(&value, ',', &item)) /* the parser compares the items */
            add_field(name, item, &lengths);
    }
    buffer_add(out, is_chunked ? SLICE("Transfer-Encoding: chunked\r\n") : buffer_slice(&lengths));
    buffer_add_text(out, "\r\n");
    return out->failed || lengths.failed ? -EMSGSIZE : 0;
}

static int repair_status_line(struct slice line, struct buffer *out)
{
    struct slice version, code;

    line = slice_trim(line);
    if (!slice_next_word(&line, &version) || !slice_strip_prefix_nocase(&version, "HTTP/") ||
        !slice_next_word(&line, &code))
        return -EBADMSG;
    buffer_format(out, "HTTP/%.*s %.*s ", SLICE_ARGS(version), SLICE_ARGS(code));
    add_clean_text(line, out);
    buffer_add_text(out, "\r\n");
    return 0;
}

/* curl refuses a NUL too, because programs differ on whether it ends the text. */
static bool has_nul(struct slice text)
{
    return slice_cut(text, '\0', NULL, NULL);
}

int http_lenient_parse_response(struct slice text, struct http_head *head, struct buffer *storage)
{
    struct slice line;
    int status = http_parse_response(text, head);

    if (status != -EBADMSG || has_nul(text) || !slice_cut(text, '\n', &line, &text))
        return status;
    *storage = BUFFER_SENSITIVE(REPAIRED_MAX);
    status = repair_status_line(line, storage);
    if (status == 0)
        status = repair_fields(text, storage);
    if (status == 0)
        status = http_parse_response(buffer_slice(storage), head);
    return status < 0 ? status : 1;
}

int http_lenient_parse_trailers(struct slice text, struct http_fields *trailers,
                                struct buffer *storage)
{
    int status = http_parse_trailers(text, trailers);

    if (status != -EBADMSG || has_nul(text))
        return status;
    *storage = BUFFER_SENSITIVE(REPAIRED_MAX);
    status = repair_fields(text, storage);
    if (status == 0)
        status = http_parse_trailers(buffer_slice(storage), trailers);
    return status < 0 ? status : 1;
}
