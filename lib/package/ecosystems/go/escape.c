#include "lib/package/ecosystems/go/escape.h"

#include "lib/base/buffer.h"
#include "lib/base/cursor.h"

bool go_escape(struct slice text, struct package_name *escaped)
{
    struct buffer out = BUFFER_IN(escaped->text);

    for (size_t i = 0; i < text.size; i++) {
        const char lower = ascii_lower(text.data[i]);
        buffer_add_text(&out, lower == text.data[i] ? "" : "!");
        buffer_add(&out, SLICE_OF_OBJECT(lower));
    }
    return buffer_text(&out) != NULL;
}

bool go_unescape(struct slice escaped, struct package_name *text)
{
    struct buffer out = BUFFER_IN(text->text);

    for (struct cursor rest = cursor_over(escaped); cursor_more(&rest);) {
        const bool is_capital = slice_strip_prefix(&rest.rest, "!");
        const char c = (char)cursor_u8(&rest), plain = (char)(is_capital ? c - 'a' + 'A' : c);
        if (ascii_lower(c) != c || (is_capital && (c < 'a' || c > 'z')))
            return false;
        buffer_add(&out, SLICE_OF_OBJECT(plain));
    }
    return buffer_text(&out) != NULL;
}
