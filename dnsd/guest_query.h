/* One query from a guest: judging it, recording it and making the reply, on either transport. */
#pragma once

#include "dnsd/dnsd.h"

/* Enough for any reply over TCP. */
#define GUEST_QUERY_REPLY_MAX (2 * (size_t)ANSWER_SIZE_MAX)

struct guest_query {
    struct dns_guest *guest;
    uint32_t client; /* its address, which matters only at listen.dns */
    bool over_tcp;
    void (*send_reply)(struct guest_query *query, struct slice reply); /* may free it */

    struct dns_query message;
    uint16_t needed_type; /* AAAA after an A query found nothing: the name may be IPv6-only */
    bool recorded;
    struct dns_cache_waiter waiter;
};

enum guest_query_result {
    GUEST_QUERY_IGNORED,
    GUEST_QUERY_ANSWERED, /* the reply is in `out` */
    GUEST_QUERY_NEEDS_UPSTREAM,
};

/* Whose a caller of listen.dns is. One who is nobody's is recorded. */
struct dns_guest *guest_query_identify_client(struct dnsd *dnsd, const struct sockaddr_in *peer);

/* Answers from what is at hand. The caller has set the first four members. */
enum guest_query_result guest_query_answer(struct guest_query *query, struct slice bytes,
                                           struct buffer *out);

/* For one that needs upstream, and will stay where it is. `send_reply` is called later, or at once.
 */
void guest_query_send_upstream(struct guest_query *query);

/* For one that needs upstream, and has no room to waiter in. */
void guest_query_reject_busy(struct guest_query *query, struct buffer *out);
