#include "lib/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/base/text.h"

enum {
    FIRST_CAPACITY = 512
};

void buffer_clear(struct buffer *buffer)
{
    buffer->start = buffer->end = 0;
    buffer->failed = false;
}

void buffer_free(struct buffer *buffer)
{
    buffer_clear(buffer);
    if (buffer->sensitive && buffer->storage)
        explicit_bzero(buffer->storage, buffer->capacity);
    if (buffer->borrowed)
        return;
    free(buffer->storage);
    buffer->storage = NULL;
    buffer->capacity = 0;
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    INVARIANT(size <= buffer_size(buffer));
    buffer->start += size;
    if (buffer->start == buffer->end)
        buffer->start = buffer->end = 0;
}

void buffer_truncate(struct buffer *buffer, size_t size)
{
    INVARIANT(size <= buffer_size(buffer));
    buffer->end = buffer->start + size;
}

/* Grows a sensitive buffer by hand, because realloc() could leave a copy in freed memory. */
static char *move_sensitive(const struct buffer *buffer, size_t capacity)
{
    char *storage = malloc(capacity);

    if (storage && buffer->storage) {
        memcpy(storage, buffer->storage, buffer->end);
        explicit_bzero(buffer->storage, buffer->capacity);
        free(buffer->storage);
    }
    return storage;
}

static bool make_room(struct buffer *buffer, size_t size)
{
    size_t held = buffer_size(buffer);

    if (size > buffer->limit - held)
        return false;
    if (buffer->storage && buffer->start > 0) {
        memmove(buffer->storage, buffer->storage + buffer->start, held);
        buffer->start = 0;
        buffer->end = held;
    }
    if (buffer->storage && held + size <= buffer->capacity)
        return true;

    size_t wanted = MAX(held + size, 2 * buffer->capacity);
    size_t capacity = MAX(MIN(wanted, buffer->limit), (size_t)FIRST_CAPACITY);
    char *storage =
        buffer->sensitive ? move_sensitive(buffer, capacity) : realloc(buffer->storage, capacity);
    if (!storage)
        return false;
    buffer->storage = storage;
    buffer->capacity = MIN(capacity, buffer->limit);
    return true;
}

char *buffer_grow(struct buffer *buffer, size_t size)
{
    buffer->failed = buffer->failed || !make_room(buffer, size);
    return buffer->failed ? NULL : buffer->storage + buffer->end;
}

void buffer_commit(struct buffer *buffer, size_t size)
{
    INVARIANT(size <= buffer->capacity - buffer->end);
    buffer->end += size;
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, slice_of(text));
}

void buffer_add_decimal(struct buffer *buffer, uint64_t value)
{
    size_t width = 1;

    for (uint64_t bound = 10; width < 20 && value >= bound; bound *= 10)
        width++;

    char *room = buffer_reserve(buffer, width);
    if (!room)
        return;
    buffer->end += width;
    for (; width-- > 0; value /= 10)
        room[width] = (char)('0' + value % 10);
}

void buffer_add_prefixed(struct buffer *buffer, struct slice bytes, size_t width)
{
    if (width < sizeof(size_t) && bytes.size >> (8 * width) != 0)
        buffer->failed = true;
    buffer_add_integer(buffer, bytes.size, width);
    buffer_add(buffer, bytes);
}

void buffer_format(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *room = size < 0 ? NULL : buffer_reserve(buffer, (size_t)size + 1);
    if (!room) {
        buffer->failed = true;
        return;
    }
    va_start(arguments, format);
    vsnprintf(room, (size_t)size + 1, format, arguments);
    va_end(arguments);
    buffer->end += (size_t)size;
}

/* Tests eight bytes at once: true if none is a control, a quote, a backslash or non-ASCII. */
static bool is_plain_word(const char *bytes)
{
    const uint64_t each = 0x0101010101010101;
    uint64_t word;

    memcpy(&word, bytes, sizeof(word));
    /* Each term sets the top bit of any byte that needs escaping. */
    return !((word | (word + each) | (word - each * ' ') | ((word ^ each * '"') - each) |
              ((word ^ each * '\\') - each)) &
             each * 0x80);
}

static size_t count_plain(struct slice text)
{
    size_t size = 0;

    while (text.size - size >= sizeof(uint64_t) && is_plain_word(text.data + size))
        size += sizeof(uint64_t);
    while (size < text.size) {
        char c = text.data[size];
        if (c < ' ' || c > '~' || c == '"' || c == '\\')
            break;
        size++;
    }
    return size;
}

void buffer_add_json_string(struct buffer *buffer, struct slice text)
{
    buffer_add(buffer, SLICE("\""));
    for (;;) {
        size_t plain = count_plain(text);
        buffer_add(buffer, slice_head(text, plain));
        text = slice_skip(text, plain);
        if (text.size == 0)
            break;

        uint32_t point;
        size_t size = utf8_decode(text, &point);
        if (point == '"' || point == '\\')
            buffer_format(buffer, "\\%c", (char)point);
        else if (point == '\n')
            buffer_add(buffer, SLICE("\\n"));
        else if (!unicode_is_printable(point))
            buffer_format(buffer, "\\u%04x", point);
        else
            buffer_add(buffer, slice_head(text, size));
        text = slice_skip(text, size);
    }
    buffer_add(buffer, SLICE("\""));
}

const char *buffer_text(struct buffer *buffer)
{
    char *room = buffer_reserve(buffer, 1);
    if (!room)
        return NULL;
    *room = '\0';
    return buffer->storage + buffer->start;
}
