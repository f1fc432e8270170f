/* The tables of sandboxes, of their past names and of guest addresses. */
#pragma once

#include "control/db/db.h"

struct db_sandbox {
    struct handle handle;
    const char *id, *name, *tenant, *token;
    const char *settings;      /* the request that created the sandbox, as JSON */
    const char *launch;        /* see vm_serialize(); empty for an attached sandbox */
    struct digest policy;      /* only written */
    const char *policy_source; /* only read */
    uint32_t address;
    uint64_t created_us, expires_us, exec_count;
    bool running; /* false while the sandbox is being created or removed */
};

typedef int db_sandbox_visitor(void *owner, const struct db_sandbox *row, struct error *error);

/* Visits every sandbox, oldest first, and stops at the first failure. */
MUST_CHECK int db_sandboxes_each(struct control_db *db, db_sandbox_visitor *visit, void *owner,
                                 struct error *error);

/* Inserts a sandbox that is not running yet, and assigns its generation. */
MUST_CHECK int db_sandbox_insert(struct control_db *db, const struct db_sandbox *row,
                                 uint32_t *generation);

/* Writes `running`, `policy`, `exec_count` and `launch`. */
MUST_CHECK int db_sandbox_update(struct control_db *db, const struct db_sandbox *row);

MUST_CHECK int db_sandbox_update_vm(struct control_db *db, uint32_t generation, uint64_t exec_count,
                                    const char *launch);

/* Writes `name`, `tenant`, `settings`, `created_us` and `policy`, when a caller takes a spare. */
MUST_CHECK int db_sandbox_rename(struct control_db *db, const struct db_sandbox *row);

/* The name of a sandbox that has run is remembered, so that its records can be found by name. */
MUST_CHECK int db_sandbox_delete(struct control_db *db, uint32_t generation);

/* Sets the id of the latest sandbox that had this name. An empty `tenant` matches any tenant. */
bool db_sandbox_find_id(struct control_db *db, const char *name, const char *tenant,
                        struct identity *identity);

/* Returns the generation that the next sandbox will get, or 0 if the query fails. */
uint32_t db_sandbox_next_generation(struct control_db *db);

/* Returns an address that was never used, else the one freed longest ago, else 0. */
uint32_t db_address_choose(struct control_db *db, uint32_t first, uint32_t last);

bool db_address_is_taken(struct control_db *db, uint32_t address);
