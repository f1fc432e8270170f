#include "lib/base/hash.h"

#include <endian.h>
#include <errno.h>
#include <sys/random.h>

enum {
    SIP_ROUNDS_PER_WORD = 2,
    SIP_FINAL_ROUNDS = 4,
};

struct sip_state {
    uint64_t v0, v1, v2, v3;
};

static uint64_t rotate_left(uint64_t value, unsigned bits)
{
    return value << bits | value >> (64 - bits);
}

static inline void sip_rounds(struct sip_state *state, unsigned count)
{
    while (count-- > 0) {
        state->v0 += state->v1;
        state->v2 += state->v3;
        state->v1 = rotate_left(state->v1, 13) ^ state->v0;
        state->v3 = rotate_left(state->v3, 16) ^ state->v2;
        state->v0 = rotate_left(state->v0, 32) + state->v3;
        state->v2 += state->v1;
        state->v1 = rotate_left(state->v1, 17) ^ state->v2;
        state->v3 = rotate_left(state->v3, 21) ^ state->v0;
        state->v2 = rotate_left(state->v2, 32);
    }
}

static inline void sip_add_word(struct sip_state *state, uint64_t word)
{
    state->v3 ^= word;
    sip_rounds(state, SIP_ROUNDS_PER_WORD);
    state->v0 ^= word;
}

/* Not OpenSSL's: its context costs more than a table lookup, and the guest's agent lacks it. */
uint64_t hash_keyed(const struct hash_key *key, struct slice bytes)
{
    struct sip_state state = {
        key->words[0] ^ 0x736f6d6570736575,
        key->words[1] ^ 0x646f72616e646f6d,
        key->words[0] ^ 0x6c7967656e657261,
        key->words[1] ^ 0x7465646279746573,
    };
    uint64_t word, last_word = (uint64_t)bytes.size << 56;

    for (; bytes.size >= sizeof(word); bytes = slice_skip(bytes, sizeof(word))) {
        memcpy(&word, bytes.data, sizeof(word));
        sip_add_word(&state, le64toh(word));
    }
    for (size_t i = 0; i < bytes.size; i++)
        last_word |= (uint64_t)(uint8_t)bytes.data[i] << (8 * i);
    sip_add_word(&state, last_word);
    state.v2 ^= 0xff;
    sip_rounds(&state, SIP_FINAL_ROUNDS);
    return state.v0 ^ state.v1 ^ state.v2 ^ state.v3;
}

static uint64_t mix(uint64_t value)
{
    value = (value ^ value >> 32) * 0x9e3779b97f4a7c15ULL;
    return value ^ value >> 29;
}

uint64_t hash_stable(struct slice bytes, uint64_t seed)
{
    uint64_t state = mix(seed ^ bytes.size), word;

    for (; bytes.size >= sizeof(word); bytes = slice_skip(bytes, sizeof(word))) {
        memcpy(&word, bytes.data, sizeof(word));
        state = mix(mix(state ^ word) + seed);
    }
    word = 0;
    for (size_t i = 0; i < bytes.size; i++)
        word = word << 8 | (uint8_t)bytes.data[i];
    return mix(mix(state ^ word) + seed);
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
