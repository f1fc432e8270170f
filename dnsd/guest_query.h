/* Handles one DNS query from a guest, over UDP or TCP: policy, audit record, lookup and reply. */
#pragma once

#include "dnsd/dnsd.h"

/* Enough for any reply over TCP. */
#define GUEST_QUERY_REPLY_MAX (2 * (size_t)ANSWER_SIZE_MAX)

struct guest_query {
    struct dns_guest *guest;
    uint32_t client; /* the source address, which is used only for listen.dns */
    bool over_tcp;
    void (*send_reply)(struct guest_query *query, struct slice reply); /* may free the query */

    struct dns_query message;
    uint32_t search_domains; /* see struct lookup_question */
    uint16_t needed_type;    /* AAAA after an A query found nothing: the name may be IPv6-only */
    bool recorded;
    struct dns_cache_waiter waiter;
    bool answer_is_optional;     /* without an address from upstream, the guest gets a stand-in */
    struct timer optional_timer; /* runs only with `answer_is_optional` */
};

enum guest_query_result {
    GUEST_QUERY_IGNORED,
    GUEST_QUERY_ANSWERED, /* the reply is in `out` */
    GUEST_QUERY_NEEDS_UPSTREAM,
};

/* Finds the sandbox of a listen.dns client. For an unknown one, records it and returns NULL. */
struct dns_guest *guest_query_identify_client(struct dnsd *dnsd, const struct sockaddr_in *peer);

/*
 * Parses the query, and answers it if that needs no upstream lookup. The caller has set the first
 * four members. After GUEST_QUERY_NEEDS_UPSTREAM, call one of the two functions below.
 */
enum guest_query_result guest_query_answer(struct guest_query *query, struct slice bytes,
                                           struct buffer *out);

/* Starts the lookup. The query must not move until `send_reply` is called, which may be at once. */
void guest_query_send_upstream(struct guest_query *query);

/* Writes SERVFAIL, for a query that the caller has no room to keep. */
void guest_query_reject_busy(struct guest_query *query, struct buffer *out);

/* Stops waiting for upstream, if the query is. Accepts a zeroed query. */
void guest_query_cancel(struct guest_query *query);
