#include "proxyd/sniff/resemblance.h"

#include "lib/http/head.h"

#define REQUEST_LINE_MAX (16 * KIB)

enum {
    TLS_START_SIZE = 6
};

static bool is_blank(char byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

/* Whether a blank is followed by "HTTP/", in any letter case. */
static bool has_version(struct slice line)
{
    for (; line.size > 0; line = slice_skip(line, 1)) {
        struct slice after = slice_skip(line, 1);
        if (is_blank(line.data[0]) && slice_strip_prefix_nocase(&after, "HTTP/"))
            return true;
    }
    return false;
}

/* Such a request has no version, but nginx still takes the site from a URL in it. */
static bool is_http_0_9(struct slice line)
{
    return slice_strip_prefix(&line, "GET ") && slice_contains(line, "://");
}

enum resemblance resemblance_to_http(struct slice bytes)
{
    struct slice rest = bytes, line;
    size_t method_size = 0;

    while (rest.size > 0 && is_blank(rest.data[0]))
        rest = slice_skip(rest, 1);
    if (slice_cut(rest, '\n', &line, NULL))
        rest = line;
    else
        line.data = NULL;
    while (method_size < rest.size && !is_blank(rest.data[method_size]))
        method_size++;
    if (method_size > 0 && !http_is_token(slice_head(rest, method_size)))
        return RESEMBLANCE_NONE;
    if (line.data)
        return has_version(line) || is_http_0_9(line) ? RESEMBLANCE_FOUND : RESEMBLANCE_NONE;
    return bytes.size < REQUEST_LINE_MAX ? RESEMBLANCE_UNDECIDED : RESEMBLANCE_FOUND;
}

enum resemblance resemblance_to_tls(struct slice bytes)
{
    /* Each byte must equal `value` in the bits of `mask`. */
    static const struct {
        uint8_t value[TLS_START_SIZE], mask[TLS_START_SIZE];
    } starts[] = {
        /* A ClientHello in a record with an odd version. */
        {{0x16, 0x00, 0, 0, 0, 0x01}, {0xff, 0xf0, 0, 0, 0, 0xff}},
        /* A warning alert, which some servers skip. */
        {{0x15, 0x00, 0, 0x00, 0x02, 0x01}, {0xff, 0xf0, 0, 0xff, 0xff, 0xff}},
        /* A ClientHello in the format of SSL 2. */
        {{0x80, 0, 0x01, 0x03, 0x00, 0}, {0x80, 0, 0xff, 0xff, 0xfc, 0}},
    };

    for (size_t each = 0; each < ARRAY_SIZE(starts); each++) {
        size_t matched = 0;
        while (matched < MIN(bytes.size, (size_t)TLS_START_SIZE) &&
               ((uint8_t)bytes.data[matched] & starts[each].mask[matched]) ==
                   starts[each].value[matched])
            matched++;
        if (matched == TLS_START_SIZE)
            return RESEMBLANCE_FOUND;
        if (matched == bytes.size)
            return RESEMBLANCE_UNDECIDED;
    }
    return RESEMBLANCE_NONE;
}
