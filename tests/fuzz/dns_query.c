/*
 * A guest's query: the reply echoes it within the size limit, and what goes upstream is only its
 * name.
 */
#include "lib/dns/query.h"
#include "tests/fuzz/fuzz.h"

static void check_reply(const struct dns_query *query, enum dns_code code, struct slice input)
{
    char storage[DNS_MESSAGE_MAX];
    struct buffer out = BUFFER_IN(storage);
    const struct dns_reply reply = {code, "not_allowed", 60, SLICE("\0\4\1\2\3\4")};

    dns_reply_write(query, &reply, query->udp_size, &out);
    INVARIANT(!out.failed && buffer_size(&out) <= DNS_UDP_SIZE_MAX);
    INVARIANT(slice_equal(slice_head(buffer_slice(&out), 2), slice_head(input, 2)));
    /* A reply is never taken for a query, so two gateways cannot keep each other talking. */
    INVARIANT(dns_query_parse(buffer_slice(&out), &(struct dns_query){0}) < 0);
}

static void fuzz_one(struct slice input)
{
    char storage[4 * DNS_QUESTION_MAX];
    struct buffer out = BUFFER_IN(storage);
    struct dns_query query, upstream;
    int code = dns_query_parse(input, &query);

    if (code < 0)
        return;
    check_reply(&query, (enum dns_code)code, input);
    if (code != DNS_NOERROR)
        return;
    dns_query_format_name(&query, &out);
    for (size_t i = 0; i < buffer_size(&out); i++)
        INVARIANT(storage[i] >= ' ' && storage[i] <= '~');
    if (query.name.length == 0)
        return;
    buffer_clear(&out);
    dns_query_write(&query.name, query.type, 1, &out);
    INVARIANT(dns_query_parse(buffer_slice(&out), &upstream) == DNS_NOERROR);
    INVARIANT(hostname_equal(&query.name, &upstream.name) && query.type == upstream.type);
}
