#include "cli/sandbox/oci_json.h"

#include "lib/base/text.h"

#define LARGE_NUMBER_START "\"\\u0000"

enum {
    LARGE_NUMBER_DIGITS = 19 /* any shorter number fits in a signed one */
};

static bool is_number_character(char c)
{
    return ascii_is_digit(c) || (c && strchr("+-.eE", c));
}

/* Takes a whole string, a whole number, or one other character off `rest`. */
static bool next_token(struct slice *rest, struct slice *token)
{
    size_t size = 1;

    if (rest->size == 0)
        return false;
    if (rest->data[0] == '"') {
        while (size < rest->size && rest->data[size] != '"')
            size += rest->data[size] == '\\' ? 2 : 1;
        size++;
    } else if (is_number_character(rest->data[0])) {
        while (size < rest->size && is_number_character(rest->data[size]))
            size++;
    }
    *token = slice_head(*rest, size);
    *rest = slice_skip(*rest, size);
    return true;
}

static bool is_large_number(struct slice token)
{
    return token.size >= LARGE_NUMBER_DIGITS && token.data[0] != '0' &&
           slice_to_number(token, 10, UINT64_MAX, &(uint64_t){0}) == 0;
}

json_t *oci_json_parse(struct slice text)
{
    CLEANUP(buffer_free) struct buffer quoted = BUFFER_UP_TO(2 * OCI_JSON_MAX);

    for (struct slice token; next_token(&text, &token);) {
        if (slice_starts_with(token, LARGE_NUMBER_START)) /* it would come back as a number */
            return NULL;
        if (is_large_number(token))
            buffer_format(&quoted, LARGE_NUMBER_START "%.*s\"", SLICE_ARGS(token));
        else
            buffer_add(&quoted, token);
    }
    return quoted.failed ? NULL : json_parse_as(buffer_slice(&quoted), JSON_ALLOW_NUL, NULL);
}

void oci_json_write(const json_t *value, struct buffer *out)
{
    CLEANUP(free_pointer) char *text = json_dumps(value, JSON_COMPACT);

    out->failed |= !text;
    for (struct slice rest = slice_of(text), token; next_token(&rest, &token);) {
        if (slice_strip_prefix(&token, LARGE_NUMBER_START))
            slice_strip_suffix(&token, "\"");
        buffer_add(out, token);
    }
}
