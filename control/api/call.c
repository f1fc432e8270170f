#include "control/api/server/call.h"

#include <stdio.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"

static const struct {
    const char *code;
    unsigned status;
} problems[PROBLEM_COUNT] = {
    [PROBLEM_BAD_REQUEST] = {"bad_request", 400},
    [PROBLEM_BAD_POLICY] = {"bad_policy", 400},
    [PROBLEM_BAD_NAMESPACE] = {"bad_namespace", 400},
    [PROBLEM_REGISTRY_UNKNOWN] = {"registry_unknown", 400},
    [PROBLEM_BAD_DEVICE] = {"bad_device", 400},
    [PROBLEM_BAD_IMAGE] = {"bad_image", 400},
    [PROBLEM_UNAUTHORIZED] = {"unauthorized", 401},
    [PROBLEM_FORBIDDEN] = {"forbidden", 403},
    [PROBLEM_POLICY_UNKNOWN] = {"policy_unknown", 404},
    [PROBLEM_NAME_AMBIGUOUS] = {"name_ambiguous", 409},
    [PROBLEM_ROUTE_UNKNOWN] = {"route_unknown", 404},
    [PROBLEM_SANDBOX_UNKNOWN] = {"sandbox_unknown", 404},
    [PROBLEM_IMAGE_UNKNOWN] = {"image_unknown", 404},
    [PROBLEM_EXEC_UNKNOWN] = {"exec_unknown", 404},
    [PROBLEM_SECRET_UNKNOWN] = {"secret_unknown", 404},
    [PROBLEM_SNAPSHOT_UNKNOWN] = {"snapshot_unknown", 404},
    [PROBLEM_FILE_UNKNOWN] = {"file_unknown", 404},
    [PROBLEM_APPROVAL_UNKNOWN] = {"approval_unknown", 404},
    [PROBLEM_VOLUME_BUSY] = {"volume_busy", 409},
    [PROBLEM_WORK_WAITING] = {"work_waiting", 409},
    [PROBLEM_METHOD_NOT_ALLOWED] = {"method_not_allowed", 405},
    [PROBLEM_NAME_TAKEN] = {"name_taken", 409},
    [PROBLEM_ADDRESS_TAKEN] = {"address_taken", 409},
    [PROBLEM_WRONG_STATE] = {"wrong_state", 409},
    [PROBLEM_TOO_LARGE] = {"too_large", 413},
    [PROBLEM_AT_CAPACITY] = {"at_capacity", 429},
    [PROBLEM_START_FAILED] = {"start_failed", 500},
    [PROBLEM_BUILD_FAILED] = {"build_failed", 500},
    [PROBLEM_UNAVAILABLE] = {"unavailable", 503},
    [PROBLEM_DISK_FULL] = {"disk_full", 507},
};

const char *caller_role_name(enum caller_role role)
{
    static const char *const names[] = {"", "operator", "auditor", "tenant"};
    return names[role];
}

static void resume(struct waiter *waiter)
{
    struct api_call *call = CONTAINER_OF(waiter, struct api_call, waiter);

    call->deadline_ms = 0;
    call->next(call);
}

void call_wait(struct api_call *call, struct list *waiters, call_step *next, uint64_t limit_ms)
{
    call->next = next;
    call->on_timeout = NULL;
    call->deadline_ms = clock_now_ms() + limit_ms;
    call->waiter.resume = resume;
    list_append(waiters, &call->waiter.link);
}

void call_wait_again(struct api_call *call, struct list *waiters, call_step *next)
{
    if (call->first_wait_ms == 0)
        call->first_wait_ms = clock_now_ms();
    call_wait(call, waiters, next, 0);
    call->deadline_ms = call->first_wait_ms + CALL_WAIT_MS;
}

static void stop_waiting(struct api_call *call)
{
    list_remove(&call->waiter.link);
    call->deadline_ms = 0;
    call->sandbox = NULL;
    cached_policy_release(&call->policy);
}

void call_release(struct api_call *call)
{
    stop_waiting(call);
    if (call->stream_handler)
        call->stream_handler->release(call->state);
    json_release(&call->body);
    json_release(&call->held_reply);
    free(call->state);
    *call = (struct api_call){.control = call->control};
}

void call_reply_text(struct api_call *call, struct http_head *head, const char *type,
                     struct slice body)
{
    stop_waiting(call);
    head->phrase = slice_of(http_usual_phrase(head->status));
    http_field_add(&head->fields, "Content-Type", slice_of(type));
    http_field_add(&head->fields, "X-Content-Type-Options", SLICE("nosniff"));
    http_field_add(&head->fields, "Cache-Control", SLICE("no-store"));
    exchange_reply(call->exchange, head, body);
}

static void send_json(struct api_call *call, struct http_head *head, const char *type, json_t *body)
{
    CLEANUP(free_pointer) char *text = json_dumps(body, JSON_COMPACT | JSON_REAL_PRECISION(12));

    json_decref(body);
    stop_waiting(call);
    if (!text || call->exchange->responded) {
        exchange_abort(call->exchange);
        return;
    }

    struct slice line = slice_of(text);
    text[line.size++] = '\n';
    call_reply_text(call, head, type, line);
}

static void send_success(struct api_call *call, unsigned status, json_t *body)
{
    if (status != 204) {
        send_json(call, &(struct http_head){.status = status}, "application/json", body);
        return;
    }
    stop_waiting(call);
    exchange_reply(call->exchange,
                   &(struct http_head){.status = 204, .phrase = SLICE("No Content")}, SLICE(""));
}

static void send_held_reply(struct api_call *call)
{
    const int failure = call->control->store_sync.failure;

    if (failure < 0)
        call_fail(call, PROBLEM_UNAVAILABLE,
                  "it is done, but a power cut may undo it, since the disk has failed a write: %s; "
                  "check the disk, and restart the gateway",
                  strerror(-failure));
    else
        send_success(call, call->held_status, json_incref(call->held_reply));
}

void call_reply(struct api_call *call, unsigned status, json_t *body)
{
    if (!call->must_be_durable) {
        send_success(call, status, body);
        return;
    }

    struct list *waiters = store_sync_start(&call->control->store_sync);
    stop_waiting(call);
    call->sandbox = NULL;
    call->held_status = status;
    call->held_reply = body;
    if (waiters)
        call_wait(call, waiters, send_held_reply, CALL_WAIT_MS);
    else
        call_fail(call, PROBLEM_UNAVAILABLE, "%s", reason_describe(REASON_BUSY)->meaning);
}

void call_reply_no_content(struct api_call *call)
{
    call_reply(call, 204, NULL);
}

json_t *problem_describe(enum api_problem problem, const char *detail, const char *sandbox)
{
    unsigned status = problems[problem].status;
    char printable[2 * sizeof(struct error)];

    text_copy_printable(printable, sizeof(printable), slice_of(detail));
    return json_pack("{ss si ss ss ss? ss}", "title", http_usual_phrase(status), "status",
                     (int)status, "code", problems[problem].code, "detail", printable, "sandbox",
                     sandbox, "fault", status < 500 && status != 429 ? "user" : "platform");
}

static void send_problem(struct api_call *call, enum api_problem problem, const char *detail,
                         struct http_head *head)
{
    head->status = problems[problem].status;
    if (head->status == 401)
        http_field_add(&head->fields, "WWW-Authenticate", SLICE("Bearer"));
    if (head->status == 429 || head->status == 503)
        http_field_add(&head->fields, "Retry-After", SLICE("1"));
    send_json(
        call, head, "application/problem+json",
        problem_describe(problem, detail, call->sandbox ? call->sandbox->link.identity.id : NULL));
}

void call_fail(struct api_call *call, enum api_problem problem, const char *format, ...)
{
    char detail[2 * sizeof(struct error)];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(detail, sizeof(detail), format, arguments);
    va_end(arguments);
    send_problem(call, problem, detail, &(struct http_head){0});
}

void call_refuse_method(struct api_call *call, const char *allowed)
{
    struct http_head head = {0};
    struct error error;

    http_field_add(&head.fields, "Allow", slice_of(allowed));
    error_format(&error, "this route takes %s", allowed);
    send_problem(call, PROBLEM_METHOD_NOT_ALLOWED, error.text, &head);
}

bool call_find_optional_sandbox(struct api_call *call)
{
    bool ambiguous;

    call->sandbox =
        sandbox_find(call->control, call->parameters[0], call->caller.tenant, &ambiguous);
    if (!ambiguous)
        return true;
    call->sandbox = NULL;
    call_fail(call, PROBLEM_NAME_AMBIGUOUS, "several tenants have a sandbox '%s'; use its id",
              call->parameters[0]);
    return false;
}

struct sandbox *call_find_sandbox(struct api_call *call)
{
    if (call_find_optional_sandbox(call) && !call->sandbox)
        call_fail(call, PROBLEM_SANDBOX_UNKNOWN, "there is no sandbox '%s'", call->parameters[0]);
    return call->sandbox;
}

struct slice call_query(const struct api_call *call)
{
    struct slice query = {0};

    slice_cut(call->exchange->request.target, '?', NULL, &query);
    return query;
}

int call_next_parameter(struct slice *query, struct slice *name, char *value, size_t size)
{
    CLEANUP(buffer_free) struct buffer spaced = BUFFER_UP_TO(HTTP_HEAD_MAX);
    struct slice encoded = {0};

    do {
        if (!slice_next(query, '&', name))
            return 0;
    } while (name->size == 0);
    slice_cut(*name, '=', name, &encoded);
    for (size_t i = 0; i < encoded.size; i++)
        buffer_add_integer(&spaced, encoded.data[i] == '+' ? ' ' : (uint8_t)encoded.data[i], 1);
    return !spaced.failed && url_decode(buffer_slice(&spaced), value, size) == 0 ? 1 : -EINVAL;
}

json_t *call_read_query(struct api_call *call, const char *known)
{
    CLEANUP(json_release) json_t *options = json_object();
    struct slice rest = call_query(call), name;
    char value[3 * KIB];
    struct error error = {.text = "a parameter is too long, is not UTF-8, or has a broken escape"};
    int found;

    while ((found = call_next_parameter(&rest, &name, value, sizeof(value))) > 0 &&
           (found = json_object_setn_new(options, name.data, name.size, json_string(value))) == 0)
        continue;
    if (found == 0 && body_check_members(options, known, &error) == 0)
        return json_incref(options);
    call_fail(call, PROBLEM_BAD_REQUEST, "%s", error.text);
    return NULL;
}
