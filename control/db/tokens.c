#include "control/db/tokens.h"

#define SELECT_TOKENS "SELECT id, name, role, tenant, created, expires FROM tokens"

static bool next_token(sqlite3_stmt *rows, struct db_token *token)
{
    if (!database_next(rows))
        return false;
    TEXT_COPY(token->id, slice_of(database_text(rows, 0)));
    TEXT_COPY(token->name, slice_of(database_text(rows, 1)));
    TEXT_COPY(token->role, slice_of(database_text(rows, 2)));
    TEXT_COPY(token->tenant, slice_of(database_text(rows, 3)));
    token->created_us = database_integer(rows, 4);
    token->expires_us = database_integer(rows, 5);
    return true;
}

bool db_token_find(struct control_db *db, const struct digest *digest, struct db_token *token)
{
    const struct digest_hex hex = digest_format(digest);
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(db->database, SELECT_TOKENS " WHERE digest = ?",
                                        SQL_VALUES(SQL_TEXT(hex.text)));

    return next_token(rows, token);
}

void db_tokens_each(struct control_db *db, void (*visit)(void *owner, const struct db_token *token),
                    void *owner)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(db->database, SELECT_TOKENS " ORDER BY created", NULL);

    for (struct db_token token; next_token(rows, &token);)
        visit(owner, &token);
}

int db_token_insert(struct control_db *db, const struct db_token *token,
                    const struct digest *digest)
{
    const struct digest_hex hex = digest_format(digest);

    return database_run(db->database, "INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?, ?)",
                        SQL_VALUES(SQL_TEXT(token->id), SQL_TEXT(hex.text), SQL_TEXT(token->name),
                                   SQL_TEXT(token->role), SQL_TEXT(token->tenant),
                                   SQL_INTEGER(token->created_us), SQL_INTEGER(token->expires_us)));
}

int db_token_delete(struct control_db *db, const char *id)
{
    return database_run(db->database, "DELETE FROM tokens WHERE id = ?", SQL_VALUES(SQL_TEXT(id)));
}
