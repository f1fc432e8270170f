#include "lib/package/stanza.h"

static bool is_blank(struct slice line)
{
    return slice_trim(line).size == 0;
}

/* Returns the part of `text` before `rest`, which must be a tail of `text`. */
static struct slice before(struct slice text, struct slice rest)
{
    return slice_head(text, text.size - rest.size);
}

bool stanza_next(struct slice *rest, struct slice *stanza)
{
    struct slice start, line;

    do {
        start = *rest;
        if (!slice_next(rest, '\n', &line))
            return false;
    } while (is_blank(line));
    while (slice_next(rest, '\n', &line) && !is_blank(line))
        continue;
    *stanza = before(start, *rest);
    return true;
}

struct slice stanza_field(struct slice stanza, const char *name)
{
    struct slice line;

    do {
        struct slice value = stanza;
        if (!slice_strip_prefix_nocase(&value, name) || !slice_strip_prefix(&value, ":"))
            continue;

        struct slice rest = value;
        while (slice_next(&rest, '\n', &line) &&
               (slice_starts_with(rest, " ") || slice_starts_with(rest, "\t")))
            continue;
        return slice_trim(before(value, rest));
    } while (slice_next(&stanza, '\n', &line));
    return (struct slice){0};
}
