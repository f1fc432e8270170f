/* Validates an upstream resolver's reply, and flattens its CNAME chain. No I/O. */
#pragma once

#include "lib/dns/query.h"

enum {
    ANSWER_TTL_MAX = 3600,
    ANSWER_NEGATIVE_TTL_MAX = 300,
    ANSWER_SIZE_MAX = 16384,
};

struct dns_answer {
    enum dns_code code; /* DNS_NOERROR, DNS_NXDOMAIN or DNS_SERVFAIL */
    uint32_t ttl;
    size_t size;
    bool is_by_search; /* it is for the name under a domain of the search list */
    char records[];    /* in the format of struct dns_reply, with no name compression */
};

static inline struct slice answer_records(const struct dns_answer *answer)
{
    return (struct slice){answer->records, answer->size};
}

/*
 * Keeps only the records of `type` at the end of the name's CNAME chain. Fails with -EBADMSG if the
 * message is not a usable reply to this question. The caller frees the answer with free().
 */
MUST_CHECK int answer_parse(struct slice message, const struct hostname *name, uint16_t type,
                            struct dns_answer **answer);
