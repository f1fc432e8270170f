/* The table of API tokens. Only a token's SHA-256 digest is stored. */
#pragma once

#include "control/db/db.h"

struct db_token {
    char id[sizeof("tk-4f1c9a7e02d3")];
    char name[SANDBOX_NAME_MAX + 1], tenant[SANDBOX_NAME_MAX + 1]; /* either may be empty */
    char role[16];
    uint64_t created_us, expires_us; /* an expiry of 0 means never */
};

bool db_token_find(struct control_db *db, const struct digest *digest, struct db_token *token);

/* Visits every token, oldest first. */
void db_tokens_each(struct control_db *db, void (*visit)(void *owner, const struct db_token *token),
                    void *owner);

MUST_CHECK int db_token_insert(struct control_db *db, const struct db_token *token,
                               const struct digest *digest);

MUST_CHECK int db_token_delete(struct control_db *db, const char *id);
