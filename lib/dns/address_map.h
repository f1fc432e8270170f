/*
 * The address map records which host name each address in a sandbox's DNS answers stands for. dnsd
 * writes the entry before it replies, and proxyd looks it up when the guest connects.
 *
 * Both processes map the same file, which is named after the sandbox's id and survives their
 * restarts. The file grows to ADDRESS_MAP_ENTRIES_MAX entries; after that the least recently used
 * entry is evicted. Each entry is a seqlock: its version is odd while dnsd is writing it.
 */
#pragma once

#include "lib/net/address.h"
#include "lib/net/hostname.h"

enum {
    ADDRESS_MAP_ENTRIES_MAX = 2048
};

/*
 * How a name's address may be used. Names share an address only if their use is the same. Otherwise
 * a browser could send its requests for one name down its unread connection to the other.
 */
enum address_use {
    ADDRESS_USE_INSPECTED,   /* only on ports 80 and 443, and every request is read */
    ADDRESS_USE_EXCLUSIVE,   /* on other ports too, where only the address identifies the name */
    ADDRESS_USE_PASSTHROUGH, /* only on ports 80 and 443, and TLS is passed through */
};

struct address_map_file;

/* Set `directory` and `id`, which are borrowed, and zero the rest. The file opens on first use. */
struct address_map {
    int directory;
    const char *id;
    struct address_map_file *file;
    bool is_writable;
    bool has_other_writers; /* set it while the dnsd of another instance may be running */
    size_t capacity;        /* how many entries the file is known to have space for */
};

void address_map_close(struct address_map *map);

/*
 * For dnsd: records that `address` stands for `name`. Fails with -EBUSY if the address has been
 * given to another name, with which this one cannot share it.
 */
MUST_CHECK int address_map_bind(struct address_map *map, uint32_t address,
                                const struct hostname *name, enum address_use use);

/* For dnsd: finds or allocates the name's stand-in address in `range`. */
MUST_CHECK int address_map_bind_stand_in(struct address_map *map, struct ipv4_range range,
                                         const struct hostname *name, uint32_t *address);

enum {
    ADDRESS_MAP_SOLE_NAME,
    ADDRESS_MAP_SHARED, /* other names have the address too */
};

/*
 * Finds the name that the address was last given for, and returns one of the two above. Fails with
 * -ENOENT if the address is not in the map.
 */
MUST_CHECK int address_map_find(struct address_map *map, uint32_t address, struct hostname *name);
