/*
 * The address map records which host name each address in a sandbox's DNS answers stands for. dnsd
 * writes the entry before it replies, and proxyd looks it up when the guest connects.
 *
 * Both processes map the same file, which is named after the sandbox's id and survives their
 * restarts. The file grows to ADDRESS_MAP_ENTRIES_MAX entries; after that the least recently used
 * entry is evicted. Each entry is a seqlock: its version is odd while dnsd is writing it.
 */
#pragma once

#include "lib/net/hostname.h"

enum {
    ADDRESS_MAP_ENTRIES_MAX = 2048
};

struct address_map_file;

/* Set `directory` and `id`, which are borrowed, and zero the rest. The file opens on first use. */
struct address_map {
    int directory;
    const char *id;
    struct address_map_file *file;
    bool is_writable;
    size_t capacity; /* how many entries the file is known to have space for */
};

void address_map_close(struct address_map *map);

/*
 * For dnsd: records that `address` stands for `name`. Set `exclusive` if the name is allowed on a
 * port where clients send no SNI or Host, so that only the address identifies it. Binding another
 * name to an exclusive address fails with -EBUSY.
 */
MUST_CHECK int address_map_bind(struct address_map *map, uint32_t address,
                                const struct hostname *name, bool exclusive);

/* For dnsd: finds or allocates the name's stand-in address. */
MUST_CHECK int address_map_bind_stand_in(struct address_map *map, const struct hostname *name,
                                         uint32_t *address);

/* For proxyd. Fails with -ENOENT if the address is not in the map. */
MUST_CHECK int address_map_find(struct address_map *map, uint32_t address, struct hostname *name);
