/* The SQL. Each change is one statement, so whatever kills the process leaves a whole state. */
#pragma once

#include "control/sandbox/sandbox.h"

MUST_CHECK int store_open(struct control *control, struct error *error);

/* What store_each_sandbox() finds. Its texts last until the visitor returns. */
struct stored_sandbox {
    struct handle handle;
    const char *id, *name, *settings, *policy_source, *token, *launch;
    uint32_t address;
    uint64_t created_us, execs;
    bool running;
};

typedef int store_visitor(struct control *control, const struct stored_sandbox *stored,
                          struct error *error);
MUST_CHECK int store_each_sandbox(struct control *control, store_visitor *visit,
                                  struct error *error);

/* Sets the sandbox's generation. */
MUST_CHECK int store_add_sandbox(struct control *control, struct sandbox *sandbox);
MUST_CHECK int store_update_sandbox(struct control *control, const struct sandbox *sandbox);
/* For a spare that has been taken. */
MUST_CHECK int store_rename_sandbox(struct control *control, const struct sandbox *sandbox);
/* Its name stays, if it ever ran, so that its records can be asked for by name. */
MUST_CHECK int store_retire_sandbox(struct control *control, const struct sandbox *sandbox);
/* The id of the name's latest holder, in one tenant or with none in any. */
bool store_find_id(struct control *control, const char *name, const char *tenant,
                   struct identity *identity);

/* One that was never used, else the one that has been free for longest. 0 if there is none. */
uint32_t store_choose_address(struct control *control);
bool store_address_is_taken(struct control *control, uint32_t address);

bool store_has_logged_policy(struct control *control, const struct digest *digest);
/* `logged_us` is when its text went to the log, or 0 if that was not just now. */
MUST_CHECK int store_put_policy(struct control *control, const struct digest *digest,
                                const char *source, uint64_t logged_us);
void store_forget_logging(struct control *control, uint64_t before_us);
/* The source of one that is in use and that the log lacks, to be freed; or NULL. */
char *store_find_unlogged_policy(struct control *control, struct digest *digest);
/* Of one that nothing uses only the digest stays, as the sign that the log has its text. */
void store_tidy_policy(struct control *control, const struct digest *digest);

/* The last good source of a tenant's ceiling, or with no tenant of the site's; or NULL. */
json_t *store_find_ceiling(struct control *control, const char *tenant);
MUST_CHECK int store_put_ceiling(struct control *control, const char *tenant,
                                 const struct digest *digest);

/* That of the next sandbox to be added, or 0 if the database has failed. */
uint32_t store_next_generation(struct control *control);
