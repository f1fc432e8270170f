/*
 * One sandbox's usage counters and recent denials. They are in a file that its proxyd, its dnsd and
 * pkgcache all map, so they survive a restart of any of those. No worker trusts the values that
 * another wrote there.
 *
 * The names used under wildcard rules are a set of hashes in a series of hash tables. Each table is
 * twice the size of the one before and is filled only halfway. So the file can grow with the limit,
 * and nothing is ever rehashed.
 */
#pragma once

#include "lib/policy/eval/decide.h"

#define COUNTERS_FILE "tally"

enum {
    COUNTERS_DENIALS = 6, /* for each of proxyd and dnsd */
    /* The rate limit, under wildcard rules, on new names and on lookups that go upstream. */
    COUNTERS_NAME_BURST = 2000,
    COUNTERS_NAMES_PER_SECOND = 20,
};

struct counters_denial {
    uint64_t time_us; /* 0 for none */
    uint32_t reason;
    struct authority target;
    char registry[REGISTRY_WORD_MAX];
};

struct counters_file {
    uint64_t uploaded, downloaded;
    _Atomic uint64_t package_bytes;
    _Atomic uint64_t seed; /* the key for the hashes of names; even, and 0 until first mapped */
    _Atomic uint64_t name_count;
    _Atomic uint64_t name_clock_ms; /* ahead of the clock by the used part of the burst */
    struct counters_denial denials[2][COUNTERS_DENIALS];
    _Atomic uint64_t names[];
};

struct counters {
    struct counters_file *file;
    size_t size;
};

/* How many names the file must have room for under this policy. */
uint32_t counters_names_needed(const struct eval_context *policy_context);
/* Opens or creates the file, and allocates the blocks for that many names. */
MUST_CHECK int counters_create(int directory, uint32_t names);

/* Copies the part of the file that is in use, unless `to` already has the same contents. */
MUST_CHECK int counters_copy(int from, int to);

/* Maps the file. Call it again after the file has grown; the address stays the same. */
MUST_CHECK int counters_map(struct counters *counters, int fd);
void counters_unmap(struct counters *counters);

/* Counts an allowed name against the limits. Returns the reason to deny it, or REASON_NONE. */
enum reason counters_admit_name(struct counters *counters,
                                const struct eval_context *policy_context,
                                const struct decision *decision, const struct hostname *name,
                                bool asks_upstream);

/* Adds `size` to the bytes of packages downloaded, unless the total would exceed `most`. */
MUST_CHECK bool counters_admit_package(struct counters *counters, uint64_t size, uint64_t most);

void counters_add_denial(struct counters *counters, bool by_resolver,
                         const struct decision *decision, const struct authority *target);
