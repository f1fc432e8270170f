#include "lib/net/hostname.h"

#include <errno.h>

#include "lib/base/text.h"

static bool reads_as_number(struct slice label)
{
    bool hexadecimal = slice_strip_prefix_nocase(&label, "0x");

    for (size_t i = 0; i < label.size; i++)
        if (hexadecimal ? ascii_hex_value(label.data[i]) < 0 : !ascii_is_digit(label.data[i]))
            return false;
    return true;
}

int hostname_parse(struct slice text, struct hostname *name)
{
    size_t label_start = 0;

    slice_strip_suffix(&text, ".");
    if (text.size == 0 || text.size > HOSTNAME_LENGTH_MAX)
        return -EINVAL;
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        if (c == '.' && i > label_start)
            label_start = i + 1;
        else if ((!ascii_is_alphanumeric(c) && c != '-' && c != '_') ||
                 i - label_start >= HOSTNAME_LABEL_MAX)
            return -EINVAL;
    }
    if (label_start == text.size || reads_as_number(slice_skip(text, label_start)))
        return -EINVAL;

    for (size_t i = 0; i < text.size; i++)
        name->text[i] = ascii_lower(text.data[i]);
    name->text[text.size] = '\0';
    name->length = (uint8_t)text.size;
    return 0;
}
