/* /v1/approvals. */
#include "control/sandbox/approvals.h"
#include "control/api/handlers/handlers.h"
#include "control/api/server/auth.h"
#include "control/api/server/call.h"
#include "control/api/server/problem.h"
#include "control/base/body.h"

static bool is_visible(const struct api_call *call, const struct approval_entry *approval)
{
    return !call->caller.tenant[0] ||
           strcmp(call->caller.tenant, approval->sandbox->link.identity.tenant) == 0;
}

void approvals_list(struct api_call *call)
{
    json_t *all = json_array();

    LIST_EACH(link, &call->control->approvals.pending)
        if (is_visible(call, approval_of(link)))
            json_array_append_new(all, approval_describe(approval_of(link)));
    call_reply(call, 200, json_pack("{so}", "approvals", all));
}

static struct approval_entry *find_approval(const struct api_call *call)
{
    LIST_EACH(link, &call->control->approvals.pending)
        if (strcmp(approval_of(link)->id, call->parameters[0]) == 0 &&
            is_visible(call, approval_of(link)))
            return approval_of(link);
    return NULL;
}

static int read_answer(const json_t *body, struct error *error)
{
    if (body_check_members(body, "answer", error) < 0)
        return -EINVAL;
    for (enum approval_choice answer = 0; answer < APPROVAL_CHOICE_COUNT; answer++)
        if (strcmp(json_text(body, "answer"), approval_choice_name(answer)) == 0)
            return (int)answer;
    return FAIL(error, -EINVAL, "the answer must be once, sandbox or deny");
}

void approvals_answer(struct api_call *call)
{
    const bool by_operator = call->caller.role == CALLER_OPERATOR;
    struct approval_entry *approval = find_approval(call);
    CLEANUP(json_release) json_t *description = approval ? approval_describe(approval) : NULL;
    struct error error;
    const int answer = read_answer(call->body, &error);

    json_object_set(description, "answer", json_object_get(call->body, "answer"));
    if (answer < 0)
        call_fail(call, PROBLEM_BAD_REQUEST, "%s", error.text);
    else if (!approval)
        call_fail(call, PROBLEM_APPROVAL_UNKNOWN,
                  "'%s' is not pending; it may have been answered, or have run out of time",
                  call->parameters[0]);
    else if (answer != APPROVAL_DENY && approval->question.needs_operator && !by_operator)
        call_fail(call, PROBLEM_FORBIDDEN,
                  "only the operator may approve what a ceiling asks about, or a private address");
    else if (approval_answer(approval, (enum approval_choice)answer,
                             call->caller.token[0] ? call->caller.token : "api.sock", by_operator,
                             &error) < 0)
        call_fail(call, PROBLEM_UNAVAILABLE, "%s", error.text);
    else
        call_reply(call, 200, json_incref(description));
}
