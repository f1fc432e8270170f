/*
 * Which name each address was given to a sandbox for. dnsd writes an entry before it replies, and
 * proxyd reads it when the guest connects. The file is named for the sandbox's id and mapped by
 * both, so it outlives them. It grows with use, up to LEDGER_ENTRIES_MAX; then the entry that was
 * given out longest ago makes way.
 *
 * Entries change under a reader, so each has a version that is odd while it is being written.
 */
#pragma once

#include "lib/net/name.h"

enum {
    ADDRESS_MAP_ENTRIES_MAX = 2048
};

struct address_map_file;

/* Opens its file when first used. */
struct ledger {
    int directory;
    const char *id;
    struct address_map_file *file;
    bool is_writable;
    size_t capacity; /* how many entries the file is known to hold */
};

void ledger_close(struct ledger *map);

/*
 * For dnsd: notes that `address` stands for `name`. A name that is reached on a port where clients
 * show no name is `exclusive`: no other name may have its address, and asking fails with -EBUSY.
 */
MUST_CHECK int ledger_bind(struct ledger *map, uint32_t address, const struct name *name,
                           bool exclusive);

/* For dnsd: finds or makes the name's stand-in address. */
MUST_CHECK int ledger_bind_stand_in(struct ledger *map, const struct name *name, uint32_t *address);

/* For proxyd. Fails with -ENOENT if the address was not given out. */
MUST_CHECK int ledger_find(struct ledger *map, uint32_t address, struct name *name);
