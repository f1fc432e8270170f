/* One query from a guest: judging it, recording it and making the reply, on either transport. */
#pragma once

#include "dnsd/dnsd.h"

/* Enough for any reply over TCP. */
#define QUESTION_REPLY_MAX (2 * (size_t)ANSWER_SIZE_MAX)

struct question {
    struct guest *guest;
    uint32_t client; /* its address, which matters only at listen.dns */
    bool over_tcp;
    void (*deliver)(struct question *question, struct slice reply); /* may free it */

    struct dns_query query;
    uint16_t needed_type; /* AAAA after an A query found nothing: the name may be IPv6-only */
    bool recorded;
    struct cache_wait wait;
};

enum question_state {
    QUESTION_IGNORED,
    QUESTION_ANSWERED, /* the reply is in `out` */
    QUESTION_NEEDS_UPSTREAM,
};

/* Whose a caller of listen.dns is. One who is nobody's is recorded. */
struct guest *question_identify(struct dnsd *dnsd, const struct sockaddr_in *peer);

/* Answers from what is at hand. The caller has set the first four members. */
enum question_state question_read(struct question *question, struct slice message,
                                  struct buffer *out);

/* For one that needs upstream, and will stay where it is. `deliver` is called later, or at once. */
void question_pursue(struct question *question);

/* For one that needs upstream, and has no room to wait in. */
void question_turn_away(struct question *question, struct buffer *out);
