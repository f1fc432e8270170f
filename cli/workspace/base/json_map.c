#include "cli/workspace/base/json_map.h"

#include "lib/base/text.h"

#define TEXT_MAX GIB

typedef void text_converter(struct slice text, struct buffer *out);

static void escape(struct slice text, struct buffer *out)
{
    for (size_t i = 0; i < text.size; i++) {
        const uint8_t byte = (uint8_t)text.data[i];
        if (byte < ' ' || byte > '~' || byte == '%')
            buffer_format(out, "%%%02X", byte);
        else
            buffer_add_integer(out, byte, 1);
    }
}

static void unescape(struct slice text, struct buffer *out)
{
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = (uint8_t)text.data[i];
        if (byte == '%' && text_from_hex(slice_head(slice_skip(text, i + 1), 2), &byte, 1) == 0)
            i += 2;
        buffer_add_integer(out, byte, 1);
    }
}

static json_t *convert(const json_t *value, text_converter *convert_text)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(TEXT_MAX);
    json_t *copy, *member;
    const char *key;
    size_t i;

    if (json_is_string(value)) {
        convert_text(json_slice(value), &text);
        return text.failed ? NULL : json_bytes(buffer_slice(&text));
    }
    if (json_is_array(value)) {
        copy = json_array();
        json_array_foreach(value, i, member)
            json_array_append_new(copy, convert(member, convert_text));
        return copy;
    }
    if (!json_is_object(value))
        return json_deep_copy(value);
    copy = json_object();
    json_object_foreach((json_t *)value, key, member) {
        buffer_clear(&text);
        convert_text(slice_of(key), &text);
        map_put(copy, buffer_slice(&text), convert(member, convert_text));
    }
    return copy;
}

json_t *json_escape(const json_t *value)
{
    return convert(value, escape);
}

json_t *json_unescape(const json_t *value)
{
    return convert(value, unescape);
}
