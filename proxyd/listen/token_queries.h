/*
 * Asks control about tokens that another gateway may have made. Only control has the key, and it
 * answers once it has given this worker the token's sandbox, or has refused the token.
 *
 * Anyone can send such a token, so only TOKEN_QUERIES_MAX are with control at a time.
 */
#pragma once

#include "lib/worker/worker.h"

struct token_query;

typedef void token_query_handler(struct token_query *query,
                                 const struct token_answer_message *answer);

/* A zeroed one is not in progress. */
struct token_query {
    struct list link;
    uint64_t serial; /* 0 until it is sent */
    char *token;
    token_query_handler *handler;
};

struct token_queries {
    struct worker *worker;
    struct list all; /* oldest first */
    uint64_t last_serial;
    size_t unanswered_count; /* includes those that were cancelled after they were sent */
};

/* Copies the token. If this succeeds, the handler is called once, later. */
MUST_CHECK int token_query_start(struct token_queries *queries, struct token_query *query,
                                 struct slice token, token_query_handler *handler);
void token_query_cancel(struct token_query *query);

/* The worker passes every message from control to this function. */
void token_queries_handle_message(struct token_queries *queries, const struct message *message);
