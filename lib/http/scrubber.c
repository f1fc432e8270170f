#include "lib/http/scrubber.h"

#include <errno.h>

#include "lib/base/cursor.h"

#define PADDING '*'
#define PAIRS_SIZE_MAX MIB
#define HELD_MAX (16 * MIB)

struct search {
    struct slice text, replacement;
    size_t whole;   /* where it next is, or the size of the data */
    size_t partial; /* from where the rest of the data is its start, or the size of the data */
};

void scrubber_init(struct scrubber *scrubber)
{
    *scrubber = (struct scrubber){.pairs = BUFFER_SENSITIVE(PAIRS_SIZE_MAX),
                                  .held = BUFFER_SENSITIVE(HELD_MAX)};
}

void scrubber_free(struct scrubber *scrubber)
{
    buffer_free(&scrubber->pairs);
    buffer_free(&scrubber->held);
}

int scrubber_add(struct scrubber *scrubber, struct slice text, struct slice replacement)
{
    if (scrubber->count == SCRUBBER_TEXTS_MAX || text.size == 0 ||
        MAX(text.size, replacement.size) > UINT16_MAX)
        return -E2BIG;
    buffer_add_prefixed(&scrubber->pairs, text, 2);
    buffer_add_prefixed(&scrubber->pairs, replacement, 2);
    scrubber->count += !scrubber->pairs.failed;
    return scrubber->pairs.failed ? -ENOMEM : 0;
}

static size_t find_whole(struct slice data, size_t from, struct slice text)
{
    const char *found = from < data.size && text.data
                            ? memmem(data.data + from, data.size - from, text.data, text.size)
                            : NULL;
    return found ? (size_t)(found - data.data) : data.size;
}

static size_t find_partial(struct slice data, size_t from, struct slice text)
{
    for (size_t start = MAX(from, data.size - MIN(data.size, text.size - 1)); start < data.size;
         start++)
        if (data.data[start] == text.data[0] &&
            memcmp(data.data + start, text.data, data.size - start) == 0)
            return start;
    return data.size;
}

/* Of the bytes from `start` to `end`, those that have not gone out yet. */
static void pass(const struct scrubber *scrubber, struct slice data, size_t start, size_t end,
                 struct buffer *out)
{
    buffer_add(out, slice_skip(slice_head(data, end), MAX(start, scrubber->released)));
}

static void replace(const struct scrubber *scrubber, const struct search *match, struct buffer *out)
{
    size_t gone = scrubber->released - MIN(scrubber->released, match->whole);
    size_t size = scrubber->keeps_size ? match->text.size - MIN(gone, match->text.size)
                                       : match->replacement.size;

    buffer_add(out, slice_head(match->replacement, size));
    for (size_t i = match->replacement.size; i < size; i++)
        buffer_add_integer(out, PADDING, 1);
}

/* The first match wins, and of those at one place the longest. Returns how much is dealt with. */
static size_t scrub(const struct scrubber *scrubber, struct slice data, bool ends,
                    struct buffer *out)
{
    struct search searches[SCRUBBER_TEXTS_MAX];
    struct cursor pairs = cursor_over(buffer_slice(&scrubber->pairs));

    for (struct search *each = searches; each < searches + scrubber->count; each++) {
        each->text = cursor_prefixed(&pairs, 2);
        each->replacement = cursor_prefixed(&pairs, 2);
        each->whole = find_whole(data, 0, each->text);
        each->partial = ends ? data.size : find_partial(data, 0, each->text);
    }
    for (size_t position = 0;;) {
        const struct search *match = NULL;
        size_t doubtful = data.size;
        for (struct search *each = searches; each < searches + scrubber->count; each++) {
            each->whole =
                each->whole < position ? find_whole(data, position, each->text) : each->whole;
            each->partial =
                each->partial < position ? find_partial(data, position, each->text) : each->partial;
            doubtful = MIN(doubtful, each->partial);
            if (!match || each->whole < match->whole ||
                (each->whole == match->whole && each->text.size > match->text.size))
                match = each;
        }
        if (!match || match->whole >= doubtful) {
            pass(scrubber, data, position, doubtful, out);
            return doubtful;
        }
        pass(scrubber, data, position, match->whole, out);
        replace(scrubber, match, out);
        position = match->whole + match->text.size;
    }
}

void scrubber_feed(struct scrubber *scrubber, struct slice data, struct buffer *out)
{
    bool was_holding = buffer_size(&scrubber->held) > 0;

    if (was_holding)
        buffer_add(&scrubber->held, data);

    size_t done = scrub(scrubber, was_holding ? buffer_slice(&scrubber->held) : data, false, out);
    if (was_holding)
        buffer_consume(&scrubber->held, done);
    else if (done < data.size)
        buffer_add(&scrubber->held, slice_skip(data, done));
    scrubber->released -= MIN(scrubber->released, done);
    out->failed |= scrubber->held.failed;
}

void scrubber_relent(struct scrubber *scrubber, struct buffer *out)
{
    struct slice held = buffer_slice(&scrubber->held);

    if (held.size >= SCRUBBER_TELLING_SIZE)
        return;
    pass(scrubber, held, 0, held.size, out);
    scrubber->released = held.size;
}

void scrubber_finish(struct scrubber *scrubber, struct buffer *out)
{
    scrub(scrubber, buffer_slice(&scrubber->held), true, out);
    buffer_free(&scrubber->held);
    scrubber->released = 0;
}

bool scrubber_finds(const struct scrubber *scrubber, struct slice data)
{
    struct cursor pairs = cursor_over(buffer_slice(&scrubber->pairs));

    for (size_t i = 0; i < scrubber->count; i++, cursor_prefixed(&pairs, 2))
        if (find_whole(data, 0, cursor_prefixed(&pairs, 2)) < data.size)
            return true;
    return false;
}
