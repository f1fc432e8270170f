/* What an upstream resolver said, checked and flattened to the name that was query_name for. No
 * I/O. */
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
    char records[]; /* as struct dns_reply takes them, with no compression */
};

static inline struct slice answer_records(const struct dns_answer *answer)
{
    return (struct slice){answer->records, answer->size};
}

/*
 * Keeps the records of that type at the end of the name's CNAME chain, and no others. Fails with
 * -EBADMSG if the message is not a usable reply to this question. Release it with free().
 */
MUST_CHECK int answer_parse(struct slice message, const struct name *name, uint16_t type,
                            struct dns_answer **answer);
