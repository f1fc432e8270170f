#include "proxyd/listen/token_queries.h"

#include "lib/base/text.h"

static struct token_query *query_of(struct list *link)
{
    return CONTAINER_OF(link, struct token_query, link);
}

static void send_waiting(struct token_queries *queries)
{
    struct channel *control = worker_channel(queries->worker, ROLE_CONTROL, 0);

    LIST_EACH(link, &queries->all) {
        struct token_query *query = query_of(link);

        if (queries->unanswered_count == TOKEN_QUERIES_MAX || !channel_is_open(control))
            return;
        if (query->serial != 0)
            continue;

        struct token_query_message message = {.serial = ++queries->last_serial};
        TEXT_COPY(message.token, slice_of(query->token));
        query->serial = message.serial;
        queries->unanswered_count++;
        channel_send(control, MESSAGE_TOKEN_QUERY, &message);
    }
}

int token_query_start(struct token_queries *queries, struct token_query *query, struct slice token,
                      token_query_handler *handler)
{
    *query = (struct token_query){.token = strndup(token.data, token.size), .handler = handler};
    if (!query->token)
        return -ENOMEM;
    list_append(&queries->all, &query->link);
    send_waiting(queries);
    return 0;
}

void token_query_cancel(struct token_query *query)
{
    list_remove(&query->link);
    free(query->token);
    query->token = NULL;
}

static void deliver(struct token_queries *queries, const struct token_answer_message *answer)
{
    LIST_EACH(link, &queries->all) {
        struct token_query *query = query_of(link);

        if (query->serial == answer->serial) {
            token_query_cancel(query);
            query->handler(query, answer);
            return;
        }
    }
}

void token_queries_handle_message(struct token_queries *queries, const struct message *message)
{
    if (message->type == MESSAGE_OPENED) { /* a new control knows nothing of the earlier queries */
        queries->unanswered_count = 0;
        LIST_EACH(link, &queries->all)
            query_of(link)->serial = 0;
    } else if (message->type == MESSAGE_TOKEN_ANSWER && queries->unanswered_count > 0) {
        queries->unanswered_count--;
        deliver(queries, &message->body.token_answer);
    } else {
        return;
    }
    send_waiting(queries);
}
