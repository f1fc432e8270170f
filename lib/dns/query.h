/* A strict parser for guests' DNS queries, and writers for replies and upstream queries. No I/O. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/net/hostname.h"

enum {
    DNS_TYPE_A = 1,
    DNS_TYPE_PTR = 12,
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
    struct hostname name; /* empty if the QNAME is not a valid host name */
    size_t question_size;
    char question[DNS_QUESTION_MAX]; /* the original bytes, which the reply echoes */
};

/*
 * Returns DNS_NOERROR, or the error code to reply with. Fails with -EBADMSG for a message that must
 * get no reply.
 */
MUST_CHECK int dns_query_parse(struct slice message, struct dns_query *query);

/* Formats the QNAME as it was sent, valid or not, with unusual bytes escaped as \DDD. */
void dns_query_format_name(const struct dns_query *query, struct buffer *out);

/* A record type's name, such as "A", "SRV" or "TYPE4711". */
struct dns_type_text {
    char text[12];
};
struct dns_type_text dns_type_format(uint16_t type);

struct dns_reply {
    enum dns_code code;
    const char *blocked; /* the text of Extended DNS Error 15 (Blocked), or NULL */
    uint32_t ttl;
    struct slice records; /* each record's RDATA, with a 2-byte length prefix */
};

/* A reply that would exceed `size_max` is written with the TC flag and no records. */
void dns_reply_write(const struct dns_query *query, const struct dns_reply *reply, size_t size_max,
                     struct buffer *out);

/* Writes a name as its labels, with no compression. */
void dns_name_write(const struct hostname *name, struct buffer *out);

/* Writes an upstream query. It contains only the name, the type and the id. */
void dns_query_write(const struct hostname *name, uint16_t type, uint16_t id, struct buffer *out);
