#include "control/api/handlers/tokens.h"

#include "control/api/server/tcp_relay.h"
#include "control/base/id.h"
#include "lib/base/clock.h"
#include "lib/base/hash.h"
#include "lib/base/text.h"

#define TOKEN_PREFIX "postern_" /* so that scanners for leaked secrets can know one */

enum {
    TOKENS_MAX = 10000
};

static enum caller_role role_named(const char *name)
{
    for (enum caller_role role = CALLER_OPERATOR; role <= CALLER_TENANT; role++)
        if (strcmp(name, caller_role_name(role)) == 0)
            return role;
    return CALLER_NOBODY;
}

bool tokens_authenticate(struct control *control, struct slice authorization,
                         struct api_caller *caller, struct token_id *id)
{
    if (!slice_strip_prefix_nocase(&authorization, "Bearer "))
        return false;

    struct digest digest = digest_of(slice_trim(authorization));
    struct digest_hex hex = digest_format(&digest);
    CLEANUP(database_release)
    sqlite3_stmt *rows =
        database_query(control->database, "SELECT id, role, tenant FROM tokens WHERE digest = ?",
                       SQL_VALUES(SQL_TEXT(hex.text)));
    if (!database_next(rows))
        return false;
    TEXT_COPY(id->text, slice_of(database_text(rows, 0)));
    TEXT_COPY(caller->token, slice_of(id->text));
    caller->role = role_named(database_text(rows, 1));
    TEXT_COPY(caller->tenant, slice_of(database_text(rows, 2)));
    return caller->role != CALLER_NOBODY;
}

static json_t *describe(const char *id, const char *name, const char *role, const char *tenant,
                        uint64_t created_us)
{
    return json_pack("{ss ss? ss ss? ss}", "id", id, "name", name[0] ? name : NULL, "role", role,
                     "tenant", tenant[0] ? tenant : NULL, "created",
                     timestamp_format(created_us).text);
}

static json_t *describe_all(struct control *control)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows =
        database_query(control->database,
                       "SELECT id, name, role, tenant, created FROM tokens ORDER BY created", NULL);
    json_t *all = json_array();

    while (database_next(rows))
        json_array_append_new(all, describe(database_text(rows, 0), database_text(rows, 1),
                                            database_text(rows, 2), database_text(rows, 3),
                                            database_integer(rows, 4)));
    return all;
}

void tokens_list(struct api_call *call)
{
    call_reply(call, 200, json_pack("{so}", "tokens", describe_all(call->control)));
}

static void record_event(struct control *control, const char *event, const char *id,
                         const char *role, const char *tenant)
{
    struct record record;
    char detail[160];

    TEXT_FORMAT(detail, "%s %s %s", id, role, tenant);
    record_begin(&record, RECORD_GATEWAY, NULL);
    record_add_text(&record, FIELD_EVENT, event);
    record_add_slice(&record, FIELD_DETAIL, slice_trim(slice_of(detail)));
    recorder_note(&control->worker.recorder, &record);
}

static int read_request(const json_t *request, struct identity *names, const char **role,
                        struct error *error)
{
    if (body_check_members(request, "name role tenant", error) < 0 ||
        body_read_name(request, "name", names->name, error) < 0 ||
        body_read_name(request, "tenant", names->tenant, error) < 0)
        return -EINVAL;
    *role = json_object_get(request, "role") || !names->tenant[0] ? json_text(request, "role")
                                                                  : "tenant";
    if (role_named(*role) == CALLER_NOBODY ||
        (role_named(*role) == CALLER_TENANT) != (names->tenant[0] != '\0'))
        return FAIL(error, -EINVAL, "give the role operator or auditor, or a tenant");
    return 0;
}

void tokens_create(struct api_call *call)
{
    struct control *control = call->control;
    CLEANUP(json_release) json_t *existing = describe_all(control);
    char secret[24], token[sizeof(TOKEN_PREFIX) + 2 * sizeof(secret)] = TOKEN_PREFIX;
    const uint64_t now_us = clock_wall_us();
    struct identity names;
    struct error error;
    const char *role;

    if (read_request(call->body, &names, &role, &error) < 0) {
        call_fail(call, PROBLEM_BAD_REQUEST, "%s", error.text);
        return;
    }
    if (json_array_size(existing) >= TOKENS_MAX) {
        call_fail(call, PROBLEM_AT_CAPACITY, "there are %d tokens; revoke some", TOKENS_MAX);
        return;
    }
    random_fill(secret, sizeof(secret));
    text_to_hex(token + strlen(TOKEN_PREFIX), SLICE_OF_OBJECT(secret));
    id_make(names.id, sizeof(names.id), "tk");

    struct digest digest = digest_of(slice_of(token));
    struct digest_hex hex = digest_format(&digest);
    if (database_run(control->database, "INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?)",
                     SQL_VALUES(SQL_TEXT(names.id), SQL_TEXT(hex.text), SQL_TEXT(names.name),
                                SQL_TEXT(role), SQL_TEXT(names.tenant), SQL_INTEGER(now_us))) < 0) {
        call_fail(call, PROBLEM_UNAVAILABLE, "cannot store the token: %s",
                  database_failure(control->database));
        return;
    }
    record_event(control, "token_create", names.id, role, names.tenant);

    json_t *facts = describe(names.id, names.name, role, names.tenant, now_us);
    json_object_set_new(facts, "token", json_string(token));
    call_reply(call, 201, facts);
}

void tokens_revoke(struct api_call *call)
{
    struct control *control = call->control;
    CLEANUP(json_release) json_t *all = describe_all(control);
    const char *wanted = call->parameters[0];
    const json_t *token;
    size_t i;

    json_array_foreach(all, i, token) {
        const char *id = json_text(token, "id");
        if (strcmp(id, wanted) != 0 && strcmp(json_text(token, "name"), wanted) != 0)
            continue;
        if (database_run(control->database, "DELETE FROM tokens WHERE id = ?",
                         SQL_VALUES(SQL_TEXT(id))) < 0) {
            call_fail(call, PROBLEM_UNAVAILABLE, "cannot revoke the token: %s",
                      database_failure(control->database));
            return;
        }
        record_event(control, "token_revoke", id, json_text(token, "role"),
                     json_text(token, "tenant"));
        tcp_relays_close_for_token(control, id);
    }
    call_reply_no_content(call);
}
