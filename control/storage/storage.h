/*
 * What a tenant keeps beyond a sandbox's life: snapshots and volumes. Each is a row of JSON, with
 * at least `id`, `name`, `tenant` and `created`, and files that are named by the id. The row is the
 * truth, and each start removes a snapshot's files if they have none.
 */
#pragma once

#include "control/control.h"

enum storage_kind {
    STORAGE_SNAPSHOT,
    STORAGE_VOLUME,
};

struct storage_path {
    char text[64];
};

MUST_CHECK int storage_open(struct control *control, struct error *error);

/* A tenant of NULL means any, and "" the operator's own. */
json_t *storage_list(struct control *control, enum storage_kind kind, const char *tenant);
/* By name or id. */
json_t *storage_find(struct control *control, enum storage_kind kind, const char *name,
                     const char *tenant);

/* The common members, with a new id, which is also the name if that is empty. */
json_t *storage_new_metadata(enum storage_kind kind, const char *name, const char *tenant);
struct storage_path storage_locate(enum storage_kind kind, const json_t *facts);
/* What its files take on the disk. */
uint64_t storage_measure(enum storage_kind kind, const char *id);
/* Fails with -EDQUOT if the gateway's or the tenant's limits allow no more. */
MUST_CHECK int storage_check_quota(struct control *control, enum storage_kind kind,
                                   const char *tenant, struct error *error);
/* Adds it, or replaces the one with its id. Fails if another has its name. */
MUST_CHECK int storage_save(struct control *control, enum storage_kind kind, const json_t *facts);
/* Also for one that was never stored. Its files go off the loop, and then `waiters` are resumed. */
MUST_CHECK int storage_remove(struct control *control, enum storage_kind kind, const json_t *facts,
                              struct list **waiters);

/* Stores a new volume, whose file the first keeper to have it formats. NULL after a failure. */
json_t *storage_add_volume(struct control *control, const char *name, const char *tenant,
                           uint64_t size);
/* The sandbox that has it, or NULL. */
struct sandbox *storage_find_writer(struct control *control, const json_t *volume);
