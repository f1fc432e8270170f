/*
 * Snapshots and volumes: the data that a tenant keeps beyond the life of a sandbox. Each has a row
 * of metadata (control/db/storage.h) and files that are named after its id. The row is
 * authoritative: at startup, snapshot files without a row are removed.
 */
#pragma once

#include "control/db/storage.h"

struct vm_storage {
    struct control_process *process;
    struct control_db *db;
};

/* A path relative to control's directory. */
struct storage_path {
    char text[64];
};

/* Creates the directories, and removes orphaned snapshot files. */
MUST_CHECK int storage_open(struct vm_storage *storage, struct error *error);

/* Returns the common metadata, with a new id. An empty name defaults to the id. */
json_t *storage_new_metadata(enum storage_kind kind, const char *name, const char *tenant);

struct storage_path storage_locate(enum storage_kind kind, const char *id);

/* Returns the disk space that the files take, in bytes. */
uint64_t storage_measure(enum storage_kind kind, const char *id);

/* Fails with -EDQUOT if the gateway or the tenant already has as many as its limits allow. */
MUST_CHECK int storage_check_quota(struct vm_storage *storage, enum storage_kind kind,
                                   const char *tenant_name, struct error *error);

/*
 * Deletes the row, if there is one, and starts removing the files off the loop. Unless `waiters` is
 * NULL, it is set to a wait list that is resumed when the files are gone.
 */
MUST_CHECK int storage_remove(struct vm_storage *storage, enum storage_kind kind, const char *id,
                              struct list **waiters);

/*
 * Stores a new, empty volume and returns its metadata, or NULL. The first keeper to use it formats
 * it.
 */
json_t *storage_add_volume(struct vm_storage *storage, const char *name, const char *tenant,
                           uint64_t size);
