/* Queries of the audit log. control validates each, and then passes the client to the reader. */
#include "control/api/handlers/handlers.h"
#include "control/api/handlers/query.h"
#include "control/api/server/call.h"
#include "control/api/server/problem.h"
#include "control/control.h"
#include "control/peers/audit_client.h"

struct reader_request {
    enum message_type type;
    struct query_message query;
};

static struct channel *reader_of(struct control *control)
{
    return worker_channel(&control->process.worker, ROLE_READER, 0);
}

static void give_to_reader(struct api_call *call, int client)
{
    const struct reader_request *request = call->state;
    channel_send_with(reader_of(call->control), request->type, &request->query, &client, 1);
}

static void await_log(struct api_call *call)
{
    struct audit_client *audit = &call->control->audit;
    struct reader_request *request = call->state;

    if (audit->state.done.serial < call->flush_serial ||
        !channel_is_open(reader_of(call->control))) {
        call_wait_again(call, &audit->waiters, await_log);
        return;
    }
    request->query.log_seq = audit->state.seq;
    call->on_takeover = give_to_reader;
    exchange_hijack(call->exchange);
}

void records_pass_to_reader(struct api_call *call, enum message_type type,
                            const struct query_message *query)
{
    struct reader_request *request = call->state = calloc(1, sizeof(*request));

    if (!request) {
        call_fail(call, PROBLEM_UNAVAILABLE, "out of memory");
        return;
    }
    request->type = type;
    if (query)
        request->query = *query;
    call->flush_serial = audit_client_flush(&call->control->audit, false);
    await_log(call);
}

static void search(struct api_call *call, int status, const struct query_message *query,
                   const struct error *error)
{
    if (status < 0)
        call_fail(call, problem_for_error(status, error, PROBLEM_SANDBOX_UNKNOWN), "%s",
                  error->text);
    else
        records_pass_to_reader(call, MESSAGE_QUERY, query);
}

void records_get(struct api_call *call)
{
    struct query_message query = {0};
    struct error error;

    search(call, query_read(call, &query, &error), &query, &error);
}

void records_get_summary(struct api_call *call)
{
    struct query_message query = {0};
    struct error error;
    int status = query_read(call, &query, &error);

    if (status == 0 && (query.follow || query.format > QUERY_FORMAT_EVENTS))
        status = FAIL(&error, -EINVAL, "a summary has no format, and cannot be followed");
    query.format = QUERY_FORMAT_SUMMARY;
    search(call, status, &query, &error);
}

void records_get_packages(struct api_call *call)
{
    struct query_message query = {0};
    struct error error;

    search(call, query_read_inventory(call, &query, &error), &query, &error);
}
