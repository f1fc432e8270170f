#include "control/sandbox/approvals.h"

#include "control/base/id.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

enum {
    GRANTS_DESCRIBED_MAX = 1000
};

const char *approval_choice_name(enum approval_choice answer)
{
    static const char *const names[APPROVAL_CHOICE_COUNT] = {"deny", "once", "sandbox"};
    return names[answer];
}

static void describe_event(const struct pending_approval *approval, const char *event,
                           struct record *record)
{
    struct authority target = {0};

    ignore_result(authority_parse(slice_of(approval->question.target), &target));
    record_begin(record, RECORD_APPROVAL, &approval->sandbox->link.identity);
    record_add_text(record, FIELD_APPROVAL, approval->id);
    record_add_text(record, FIELD_EVENT, event);
    record_add_text(record, FIELD_RULE, approval->question.rule);
    if (target.name.length > 0)
        record_add_slice(record, FIELD_HOST, name_slice(&target.name));
    else
        record_add_address(record, &target.address);
    record_add_number(record, FIELD_PORT, target.port);
    record_add_text(record, FIELD_METHOD, approval->question.method);
    record_add_text(record, FIELD_PATH, approval->question.path);
}

static void note_event(const struct pending_approval *approval, const char *event)
{
    struct record record;

    describe_event(approval, event, &record);
    recorder_note(&approval->sandbox->control->worker.recorder, &record);
}

static void destroy(struct pending_approval *approval)
{
    approval->sandbox->control->approval_count--;
    list_remove(&approval->link);
    free(approval);
}

static void reply(struct control *control, uint32_t proxyd, const struct approval_message *question,
                  enum reason refusal)
{
    const struct approval_message answer = {question->serial, .refusal = refusal};
    channel_send(worker_channel(&control->worker, ROLE_PROXYD, proxyd), MESSAGE_APPROVAL_ANSWER,
                 &answer);
}

static bool is_granted(const struct sandbox *sandbox, const struct approval_message *question)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(
        sandbox->control->database,
        "SELECT 1 FROM grants WHERE generation = ? AND target = ? AND by_operator >= ?",
        SQL_VALUES(SQL_INTEGER(sandbox->link.handle.generation), SQL_TEXT(question->target),
                   SQL_INTEGER(question->needs_operator != 0)));
    return database_next(rows);
}

static void take_question(struct control *control, uint32_t proxyd,
                          const struct approval_message *question)
{
    struct sandbox *sandbox = sandbox_find_handle(control, question->handle);
    struct authority target;

    const bool has_grant = sandbox && is_granted(sandbox, question);
    if (!sandbox || has_grant || authority_parse(slice_of(question->target), &target) < 0) {
        reply(control, proxyd, question, has_grant ? REASON_NONE : REASON_SANDBOX_GONE);
        return;
    }

    struct pending_approval *approval =
        control->approval_count < APPROVALS_MAX ? malloc(sizeof(*approval)) : NULL;
    if (!approval) {
        reply(control, proxyd, question, REASON_BUSY);
        return;
    }
    *approval =
        (struct pending_approval){.sandbox = sandbox, .proxyd = proxyd, .question = *question};
    id_make(approval->id, sizeof(approval->id), "ap");
    approval->asked_us = clock_wall_us();
    approval->expires_us =
        approval->asked_us + 1000 * control_config(control)->timeouts.approval_ms;
    list_append(&control->approvals, &approval->link);
    control->approval_count++;
    note_event(approval, "ask");
}

void approvals_handle(struct control *control, const struct peer *from,
                      const struct message *message)
{
    const struct approval_message *body = &message->body.approval;
    const bool is_withdrawal = message->type == MESSAGE_APPROVAL_WITHDRAW;

    if (message->type == MESSAGE_APPROVAL_ASK)
        take_question(control, from->index, body);
    if (!is_withdrawal && message->type != MESSAGE_CLOSED)
        return;
    LIST_EACH(link, &control->approvals) {
        struct pending_approval *approval = approval_of(link);
        if (approval->proxyd != from->index ||
            (is_withdrawal && approval->question.serial != body->serial))
            continue;
        note_event(approval, is_withdrawal && body->refusal == REASON_APPROVAL_TIMEOUT
                                 ? "timeout"
                                 : "withdraw");
        destroy(approval);
    }
}

static void settle(struct pending_approval *approval, enum approval_choice answer)
{
    reply(approval->sandbox->control, approval->proxyd, &approval->question,
          answer == APPROVAL_DENY ? REASON_APPROVAL_DENIED : REASON_NONE);
    destroy(approval);
}

static int grant(const struct pending_approval *approval, bool by_operator)
{
    return database_run(approval->sandbox->control->database,
                        "INSERT INTO grants VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET "
                        "by_operator = max(by_operator, ?3)",
                        SQL_VALUES(SQL_INTEGER(approval->sandbox->link.handle.generation),
                                   SQL_TEXT(approval->question.target), SQL_INTEGER(by_operator)));
}

int approval_answer(struct pending_approval *approval, enum approval_choice answer, const char *who,
                    bool by_operator, struct error *error)
{
    struct sandbox *sandbox = approval->sandbox;
    struct control *control = sandbox->control;
    struct record record;

    describe_event(approval, approval_choice_name(answer), &record);
    record_add_text(&record, FIELD_USER, who);
    if (answer == APPROVAL_DENY)
        recorder_note(&control->worker.recorder, &record);
    else if (recorder_write(&control->worker.recorder, &record) < 0)
        return FAIL(error, -ENOBUFS, "the audit log cannot take the answer");
    if (answer == APPROVAL_ALLOW_FOR_SANDBOX && grant(approval, by_operator) < 0)
        return FAIL(error, -EIO, "cannot store the answer: %s",
                    database_failure(control->database));
    settle(approval, answer);
    LIST_EACH(link, &control->approvals) {
        if (approval_of(link)->sandbox == sandbox &&
            is_granted(sandbox, &approval_of(link)->question)) {
            note_event(approval_of(link), approval_choice_name(APPROVAL_ALLOW_FOR_SANDBOX));
            settle(approval_of(link), APPROVAL_ALLOW_FOR_SANDBOX);
        }
    }
    return 0;
}

void approvals_withdraw(struct sandbox *sandbox)
{
    LIST_EACH(link, &sandbox->control->approvals) {
        if (approval_of(link)->sandbox == sandbox) {
            note_event(approval_of(link), "withdraw");
            settle(approval_of(link), APPROVAL_DENY);
        }
    }
}

int approvals_revoke(struct sandbox *sandbox)
{
    return database_run(sandbox->control->database, "DELETE FROM grants WHERE generation = ?",
                        SQL_VALUES(SQL_INTEGER(sandbox->link.handle.generation)));
}

static json_t *describe_text(const char *text)
{
    char printable[512];

    text_copy_printable(printable, sizeof(printable), slice_of(text));
    return printable[0] ? json_string(printable) : json_null();
}

json_t *approval_describe(const struct pending_approval *approval)
{
    const struct identity *identity = &approval->sandbox->link.identity;
    const struct approval_message *question = &approval->question;

    return json_pack(
        "{ss ss ss so so so so so sb ss ss}", "id", approval->id, "sandbox", identity->id,
        "sandbox_name", identity->name, "tenant", describe_text(identity->tenant), "target",
        describe_text(question->target), "method", describe_text(question->method), "path",
        describe_text(question->path), "rule", describe_text(question->rule), "needs_operator",
        question->needs_operator != 0, "asked", timestamp_format(approval->asked_us).text,
        "expires", timestamp_format(approval->expires_us).text);
}

json_t *approvals_describe_granted(const struct sandbox *sandbox)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(sandbox->control->database,
                                        "SELECT target FROM grants WHERE generation = ? LIMIT ?",
                                        SQL_VALUES(SQL_INTEGER(sandbox->link.handle.generation),
                                                   SQL_INTEGER(GRANTS_DESCRIBED_MAX)));
    json_t *targets = json_array();

    while (database_next(rows))
        json_array_append_new(targets, json_string(database_text(rows, 0)));
    return targets;
}
