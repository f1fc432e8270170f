#include "lib/base/hash.h"

#include <errno.h>
#include <sys/random.h>

static uint64_t stir(uint64_t value)
{
    value = (value ^ value >> 32) * 0x9e3779b97f4a7c15ULL;
    return value ^ value >> 29;
}

uint64_t hash_bytes(struct slice bytes, uint64_t seed)
{
    uint64_t state = stir(seed ^ bytes.size), word;

    for (; bytes.size >= sizeof(word); bytes = slice_skip(bytes, sizeof(word))) {
        memcpy(&word, bytes.data, sizeof(word));
        state = stir(stir(state ^ word) + seed);
    }
    word = 0;
    for (size_t i = 0; i < bytes.size; i++)
        word = word << 8 | (uint8_t)bytes.data[i];
    return stir(stir(state ^ word) + seed);
}

void random_fill(void *out, size_t size)
{
    ssize_t got;

    do
        got = getrandom(out, size, 0);
    while (got < 0 && errno == EINTR);
    INVARIANT(got == (ssize_t)size);
}

uint64_t random_number(void)
{
    uint64_t number;
    random_fill(&number, sizeof(number));
    return number;
}
