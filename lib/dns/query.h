/* Guests' DNS queries, read strictly, and the replies to them. No I/O. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/net/name.h"

enum {
    DNS_TYPE_A = 1,
    DNS_TYPE_MX = 15,
    DNS_TYPE_TXT = 16,
    DNS_TYPE_AAAA = 28,
    DNS_TYPE_SRV = 33,
};

enum dns_code {
    DNS_NOERROR = 0,
    DNS_FORMERR = 1,
    DNS_SERVFAIL = 2,
    DNS_NXDOMAIN = 3,
    DNS_NOTIMP = 4,
    DNS_BADVERS = 16,
};

enum {
    DNS_UDP_SIZE_MAX = 1232,
    DNS_MESSAGE_MAX = 65535,
    DNS_QUESTION_MAX = 255 + 4,
};

struct dns_query {
    uint16_t id, type;
    bool wants_recursion, has_edns;
    uint16_t udp_size;
    struct name name; /* empty if what was asked for is not a valid host name */
    size_t question_size;
    char question[DNS_QUESTION_MAX]; /* as it came, letter case and all, to be echoed */
};

/* Returns the enum dns_code to reply with, or -EBADMSG for what deserves no reply. */
MUST_CHECK int dns_query_parse(struct slice message, struct dns_query *query);

/* The name as it was asked for, valid or not, with \DDD for each odd byte. */
void dns_query_show_name(const struct dns_query *query, struct buffer *out);

/* "A", "SRV", "TYPE4711". */
struct dns_type_text {
    char text[12];
};
struct dns_type_text dns_type_format(uint16_t type);

struct dns_reply {
    enum dns_code code;
    const char *blocked; /* for Extended DNS Error 15: why */
    uint32_t ttl;
    struct slice records; /* each one's data, after its length in two bytes */
};

/* If it would be longer than `size_max`, the reply has no records and says that it was cut. */
void dns_reply_write(const struct dns_query *query, const struct dns_reply *reply, size_t size_max,
                     struct buffer *out);

/* A query that holds nothing but the name, the type and the id. */
void dns_query_write(const struct name *name, uint16_t type, uint16_t id, struct buffer *out);
