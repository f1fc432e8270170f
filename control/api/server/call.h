/* One request to the API, from when its body has on_data until it is answered. */
#pragma once

#include "control/base/waiter.h"
#include "control/sandbox/sandbox.h"
#include "lib/http/exchange.h"

/* docs/api.md lists every one. */
enum api_problem {
    PROBLEM_BAD_REQUEST,
    PROBLEM_BAD_POLICY,
    PROBLEM_BAD_NAMESPACE,
    PROBLEM_BAD_DEVICE,
    PROBLEM_BAD_IMAGE,
    PROBLEM_REGISTRY_UNKNOWN,
    PROBLEM_UNAUTHORIZED,
    PROBLEM_FORBIDDEN,
    PROBLEM_ROUTE_UNKNOWN,
    PROBLEM_POLICY_UNKNOWN,
    PROBLEM_SANDBOX_UNKNOWN,
    PROBLEM_IMAGE_UNKNOWN,
    PROBLEM_EXEC_UNKNOWN,
    PROBLEM_SECRET_UNKNOWN,
    PROBLEM_SNAPSHOT_UNKNOWN,
    PROBLEM_FILE_UNKNOWN,
    PROBLEM_APPROVAL_UNKNOWN,
    PROBLEM_VOLUME_BUSY,
    PROBLEM_WORK_WAITING,
    PROBLEM_METHOD_NOT_ALLOWED,
    PROBLEM_NAME_TAKEN,
    PROBLEM_NAME_AMBIGUOUS,
    PROBLEM_ADDRESS_TAKEN,
    PROBLEM_WRONG_STATE,
    PROBLEM_TOO_LARGE,
    PROBLEM_AT_CAPACITY,
    PROBLEM_START_FAILED,
    PROBLEM_BUILD_FAILED,
    PROBLEM_UNAVAILABLE,
    PROBLEM_DISK_FULL,
    PROBLEM_COUNT,
};

enum caller_role {
    CALLER_NOBODY,
    CALLER_OPERATOR,
    CALLER_AUDITOR,
    CALLER_TENANT,
};

struct api_caller {
    enum caller_role role;
    char tenant[SANDBOX_NAME_MAX + 1]; /* empty for the others, who see every tenant */
    char token[16];                    /* its id; empty on the socket */
};

const char *caller_role_name(enum caller_role role);

struct api_call;
typedef void call_step(struct api_call *call);

struct api_call {
    struct control *control;
    struct exchange *exchange;
    struct api_caller caller;
    json_t *body;
    char parameters[2][SANDBOX_NAME_MAX + 1]; /* what stood for {…} in the route */

    struct waiter waiter;
    call_step *next;
    uint64_t deadline_ms, first_wait_ms;
    call_step *on_timeout; /* may be set after call_wait(), to be called in place of failing */

    /* A success is then answered only once all that has been stored is on the disk. */
    bool must_be_durable;
    unsigned held_status;
    json_t *held_reply;

    /* What one step leaves for the next. The call releases `policy` and frees `state`. */
    struct sandbox *sandbox; /* valid only while the call waits on it, and as it is resumed */
    struct cached_policy *policy;
    struct digest base_digest; /* of the policy that `policy` is a change to */
    uint64_t serial;           /* of its request to keyd, say */
    call_step *after_check;    /* for work_require_none() */
    void *state;
    /* Set by a route that streams, which is then told of the exchange, with `state`. */
    const struct responder *stream_handler;
    /* Set with exchange_take_over(). Borrows the client's socket. */
    void (*on_takeover)(struct api_call *call, int client);
};

enum {
    CALL_WAIT_MS = 30000
};

/* Has `next` called when `waiters` are resumed, or fails the call after `limit_ms`. */
void call_wait(struct api_call *call, struct list *waiters, call_step *next, uint64_t limit_ms);
/* For a step that may be resumed many times: all its waits together take CALL_WAIT_MS at most. */
void call_wait_again(struct api_call *call, struct list *waiters, call_step *next);
void call_release(struct api_call *call);

/* Takes `body`, which is NULL only if there was no memory for it. */
void call_reply(struct api_call *call, unsigned status, json_t *body);
void call_reply_text(struct api_call *call, struct http_head *head, const char *type,
                     struct slice body);
void call_reply_no_content(struct api_call *call);
void call_fail(struct api_call *call, enum api_problem problem, const char *format, ...)
    PRINTF_LIKE(3, 4);
void call_refuse_method(struct api_call *call, const char *allowed);

/* The sandbox that the route names. Without one the call has been failed. */
struct sandbox *call_find_sandbox(struct api_call *call);

/* The same, where there need not be one. Returns false only if the call has been failed. */
bool call_find_optional_sandbox(struct api_call *call);

/* Takes the next NAME=VALUE off a query. Returns 1, 0 at the end, or fails with -EINVAL. */
MUST_CHECK int call_next_parameter(struct slice *query, struct slice *name, char *value,
                                   size_t size);
/* All of them, each among the space-separated `known`. NULL if the call has been failed. */
json_t *call_read_query(struct api_call *call, const char *known);
struct slice call_query(const struct api_call *call);

json_t *problem_describe(enum api_problem problem, const char *detail, const char *sandbox);
