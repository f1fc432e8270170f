/*
 * What one sandbox has used and been denied, in a file that its proxyd, its dnsd and pkgcache map,
 * so that it outlives them. None trusts what another wrote there.
 *
 * The names used under wildcards are a set of hashes in a row of tables, each twice the size of the
 * one before and filled only halfway. So the file can grow with the limit, and nothing is rehashed.
 */
#pragma once

#include "lib/policy/decide.h"

#define TALLY_FILE "tally"

enum {
    TALLY_DENIALS = 6, /* for each of the two writers */
    /* New names, and lookups that go upstream, under wildcards. */
    TALLY_NAME_BURST = 2000,
    TALLY_NAMES_PER_SECOND = 20,
};

struct tally_denial {
    uint64_t time_us; /* 0 for none */
    uint32_t reason;
    struct authority target;
    char registry[REGISTRY_WORD_MAX];
};

struct tally_file {
    uint64_t uploaded, downloaded;
    _Atomic uint64_t package_bytes;
    _Atomic uint64_t seed, name_count;
    _Atomic uint64_t name_clock_ms; /* runs ahead by what has been used of the burst */
    struct tally_denial denials[2][TALLY_DENIALS];
    _Atomic uint64_t names[];
};

struct tally {
    struct tally_file *file;
    size_t size;
};

/* How many names the tally must have room for. */
uint32_t tally_names_needed(const struct judge *judge);
/* Opens or makes the file, with every block of that room allocated. */
MUST_CHECK int tally_create(int directory, uint32_t names);

/* Copies the part that is in use, unless `to` has the same already. */
MUST_CHECK int tally_copy(int from, int to);

/* May be called again when the file has grown. It stays at the same address. */
MUST_CHECK int tally_map(struct tally *tally, int fd);
void tally_unmap(struct tally *tally);

/* For an allowed name that is about to be used. Returns why not, or REASON_NONE. */
enum reason tally_admit_name(struct tally *tally, const struct judge *judge,
                             const struct decision *decision, const struct name *name,
                             bool asks_upstream);

/* Counts that much of packages, unless it would take their total past `most`. */
MUST_CHECK bool tally_admit_package(struct tally *tally, uint64_t size, uint64_t most);

void tally_note_denial(struct tally *tally, bool by_resolver, const struct decision *decision,
                       const struct authority *target);
