#include "lib/storage/keyed.h"

#include "lib/base/cursor.h"
#include "lib/base/hash.h"

#define SLOT_SIZE sizeof(uint64_t)
#define FOOTER_SIZE (sizeof(uint64_t) + sizeof(uint32_t))

static uint32_t index_hash(struct slice key, uint64_t seed)
{
    return (uint32_t)(hash_stable(key, seed) >> 32);
}

void keyed_start(struct keyed_writer *writer)
{
    *writer =
        (struct keyed_writer){BUFFER_UP_TO(KEYED_RECORDS_MAX * SLOT_SIZE), random_number(), 0};
}

void keyed_free(struct keyed_writer *writer)
{
    buffer_free(&writer->slots);
}

void keyed_add(struct keyed_writer *writer, struct slice key, struct slice value,
               struct buffer *out)
{
    const uint64_t slot = (uint64_t)index_hash(key, writer->seed) << 32 | writer->offset;

    buffer_add(&writer->slots, SLICE_OF_OBJECT(slot));
    buffer_add_prefixed(out, key, 2);
    buffer_add_prefixed(out, value, 3);
    writer->offset += 2 + key.size + 3 + value.size;
    out->failed |= writer->slots.failed || writer->offset > UINT32_MAX || key.size > UINT16_MAX ||
                   value.size >> 24;
}

static int compare_slots(const void *a, const void *b)
{
    const uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

void keyed_finish(struct keyed_writer *writer, struct buffer *out)
{
    uint64_t *slots = (void *)writer->slots.storage;
    const size_t count = buffer_size(&writer->slots) / SLOT_SIZE;

    if (count > 0)
        qsort(slots, count, SLOT_SIZE, compare_slots);
    for (size_t i = 0; i < count; i++)
        buffer_add_integer(out, slots[i], SLOT_SIZE);
    buffer_add_integer(out, writer->seed, sizeof(uint64_t));
    buffer_add_integer(out, count, sizeof(uint32_t));
    keyed_free(writer);
}

static uint64_t number_at(struct slice bytes, size_t offset, size_t width)
{
    struct cursor cursor = cursor_over(slice_skip(bytes, offset));
    return cursor_integer(&cursor, width);
}

size_t keyed_count(struct slice file)
{
    if (file.size < FOOTER_SIZE)
        return 0;
    return MIN(number_at(file, file.size - sizeof(uint32_t), sizeof(uint32_t)),
               (file.size - FOOTER_SIZE) / SLOT_SIZE);
}

struct slice keyed_records(struct slice file)
{
    const size_t count = keyed_count(file);
    return slice_head(file, count ? file.size - FOOTER_SIZE - count * SLOT_SIZE : 0);
}

bool keyed_next(struct slice *records, struct slice *key, struct slice *value)
{
    struct cursor cursor = cursor_over(*records);

    *key = cursor_prefixed(&cursor, 2);
    *value = cursor_prefixed(&cursor, 3);
    *records = cursor.rest;
    return !cursor.failed;
}

struct keyed_search keyed_search(struct slice file, struct slice key)
{
    struct keyed_search search = {keyed_records(file), .key = key};
    size_t low = 0, high = keyed_count(file);

    search.slots = slice_head(slice_skip(file, search.records.size), high * SLOT_SIZE);
    search.hash = index_hash(key, number_at(file, file.size - FOOTER_SIZE, sizeof(uint64_t)));
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (number_at(search.slots, middle * SLOT_SIZE, sizeof(uint32_t)) < search.hash)
            low = middle + 1;
        else
            high = middle;
    }
    search.slots = slice_skip(search.slots, low * SLOT_SIZE);
    return search;
}

bool keyed_next_match(struct keyed_search *search, struct slice *value)
{
    struct cursor slots = cursor_over(search->slots);
    struct slice key;

    while (cursor_more(&slots) && cursor_u32(&slots) == search->hash) {
        struct slice record = slice_skip(search->records, cursor_u32(&slots));
        search->slots = slots.rest;
        if (keyed_next(&record, &key, value) && slice_equal(key, search->key))
            return true;
    }
    return false;
}
