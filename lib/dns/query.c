#include "lib/dns/query.h"

#include <errno.h>

#include "lib/base/cursor.h"
#include "lib/base/text.h"

enum {
    FLAG_RESPONSE = 0x8000,
    FLAG_OPCODE = 0x7800,
    FLAG_TRUNCATED = 0x0200,
    FLAG_RECURSION_DESIRED = 0x0100,
    FLAG_RECURSION_AVAILABLE = 0x0080,

    HEADER_SIZE = 12,
    CLASSIC_UDP_SIZE = 512,
    CLASS_IN = 1,
    TYPE_OPT = 41,
    OPT_SIZE = 11,
    ANSWER_HEAD_SIZE = 10, /* name pointer, type, class and TTL */
    OPTION_EXTENDED_ERROR = 15,
    EXTENDED_ERROR_BLOCKED = 15,
    POINTER_TO_QUESTION = 0xc000 | HEADER_SIZE,
};

/* Rejects compression pointers, because a question has no earlier name to point to. */
static void read_name(struct cursor *cursor, struct hostname *name)
{
    char storage[HOSTNAME_LENGTH_MAX + 1];
    struct buffer text = BUFFER_IN(storage);
    bool dot_in_label = false;

    for (;;) {
        struct slice label = cursor_prefixed(cursor, 1);
        if (label.size == 0)
            break;
        dot_in_label |= slice_cut(label, '.', NULL, NULL);
        buffer_add(&text, label);
        buffer_add(&text, SLICE("."));
        cursor->failed |= label.size > HOSTNAME_LABEL_MAX || text.failed;
    }
    if (dot_in_label || hostname_parse(buffer_slice(&text), name) < 0)
        name->length = 0;
}

static enum dns_code read_opt(struct cursor *cursor, struct dns_query *query)
{
    bool at_root = cursor_u8(cursor) == 0;
    uint16_t type = cursor_u16(cursor);
    uint16_t udp_size = cursor_u16(cursor);
    uint8_t version = (uint8_t)(cursor_u32(cursor) >> 16);

    cursor_prefixed(cursor, 2); /* the guest's EDNS options are never used or forwarded */
    if (!at_root || type != TYPE_OPT || cursor->failed)
        return DNS_FORMERR;
    query->has_edns = true;
    query->udp_size = MIN(MAX(udp_size, CLASSIC_UDP_SIZE), DNS_UDP_SIZE_MAX);
    return version == 0 ? DNS_NOERROR : DNS_BADVERS;
}

int dns_query_parse(struct slice message, struct dns_query *query)
{
    struct cursor cursor = cursor_over(message);
    uint16_t id = cursor_u16(&cursor);
    uint16_t flags = cursor_u16(&cursor);
    uint16_t questions = cursor_u16(&cursor);
    uint32_t answers_and_authorities = cursor_u32(&cursor);
    uint16_t additionals = cursor_u16(&cursor);

    if (cursor.failed || (flags & FLAG_RESPONSE))
        return -EBADMSG;
    query->id = id;
    query->wants_recursion = flags & FLAG_RECURSION_DESIRED;
    query->has_edns = false;
    query->udp_size = CLASSIC_UDP_SIZE;
    query->question_size = query->type = query->name.length = 0;
    if (flags & FLAG_OPCODE)
        return DNS_NOTIMP;
    if (questions != 1 || answers_and_authorities != 0 || additionals > 1)
        return DNS_FORMERR;

    struct slice question = cursor.rest;
    read_name(&cursor, &query->name);
    query->type = cursor_u16(&cursor);
    uint16_t class = cursor_u16(&cursor);
    if (cursor.failed)
        return DNS_FORMERR;
    query->question_size = question.size - cursor.rest.size;
    memcpy(query->question, question.data, query->question_size);

    enum dns_code code = additionals ? read_opt(&cursor, query) : DNS_NOERROR;
    if (!cursor_done(&cursor))
        return DNS_FORMERR;
    return code == DNS_NOERROR && class != CLASS_IN ? DNS_NOTIMP : (int)code;
}

void dns_query_format_name(const struct dns_query *query, struct buffer *out)
{
    struct cursor cursor = cursor_over((struct slice){query->question, query->question_size});
    struct slice label = cursor_prefixed(&cursor, 1);

    do {
        for (; label.size > 0; label = slice_skip(label, 1)) {
            if (slice_is_alphanumeric_or(slice_head(label, 1), "-_"))
                buffer_add(out, slice_head(label, 1));
            else
                buffer_format(out, "\\%03u", (uint8_t)label.data[0]);
        }
        label = cursor_prefixed(&cursor, 1);
        if (label.size > 0 || buffer_size(out) == 0)
            buffer_add(out, SLICE("."));
    } while (label.size > 0);
}

struct dns_type_text dns_type_format(uint16_t type)
{
    static const struct dns_type_text names[] = {
        [1] = {"A"},    [2] = {"NS"},     [5] = {"CNAME"}, [6] = {"SOA"},
        [12] = {"PTR"}, [15] = {"MX"},    [16] = {"TXT"},  [28] = {"AAAA"},
        [33] = {"SRV"}, [44] = {"SSHFP"}, [64] = {"SVCB"}, [65] = {"HTTPS"},
    };
    struct dns_type_text other;

    if (type < ARRAY_SIZE(names) && names[type].text[0] != '\0')
        return names[type];
    TEXT_FORMAT(other.text, "TYPE%u", type);
    return other;
}

static void write_header(struct buffer *out, uint16_t id, unsigned flags, bool question,
                         size_t answers, bool opt)
{
    buffer_add_integer(out, (uint64_t)id << 32 | flags << 16 | question, 6);
    buffer_add_integer(out, (uint64_t)answers << 32 | opt, 6);
}

static void write_opt(struct buffer *out, enum dns_code code, const char *blocked)
{
    struct slice why = slice_of(blocked);

    buffer_add_integer(out, TYPE_OPT, 3); /* the root name (one zero byte), then the type */
    buffer_add_integer(out, DNS_UDP_SIZE_MAX, 2);
    buffer_add_integer(out, (uint64_t)(code >> 4) << 24, 4);
    buffer_add_integer(out, blocked ? 6 + why.size : 0, 2);
    if (!blocked)
        return;
    buffer_add_integer(out, OPTION_EXTENDED_ERROR, 2);
    buffer_add_integer(out, 2 + why.size, 2);
    buffer_add_integer(out, EXTENDED_ERROR_BLOCKED, 2);
    buffer_add(out, why);
}

void dns_reply_write(const struct dns_query *query, const struct dns_reply *reply, size_t size_max,
                     struct buffer *out)
{
    struct cursor records = cursor_over(reply->records);
    unsigned flags = FLAG_RESPONSE | FLAG_RECURSION_AVAILABLE | (reply->code & 0xf) |
                     (query->wants_recursion ? FLAG_RECURSION_DESIRED : 0);
    size_t count = 0;

    for (; cursor_more(&records); count++)
        cursor_prefixed(&records, 2);
    if (HEADER_SIZE + query->question_size + count * ANSWER_HEAD_SIZE + reply->records.size +
            (query->has_edns ? OPT_SIZE : 0) >
        size_max) {
        flags |= FLAG_TRUNCATED;
        count = 0;
    }
    write_header(out, query->id, flags, query->question_size > 0, count, query->has_edns);
    buffer_add(out, (struct slice){query->question, query->question_size});
    for (records = cursor_over(reply->records); count > 0; count--) {
        buffer_add_integer(
            out, (uint64_t)POINTER_TO_QUESTION << 32 | (uint32_t)query->type << 16 | CLASS_IN, 6);
        buffer_add_integer(out, reply->ttl, 4);
        buffer_add_prefixed(out, cursor_prefixed(&records, 2), 2);
    }
    if (query->has_edns)
        write_opt(out, reply->code, reply->blocked);
}

void dns_name_write(const struct hostname *name, struct buffer *out)
{
    struct slice rest = hostname_slice(name), label;

    while (slice_next(&rest, '.', &label))
        buffer_add_prefixed(out, label, 1);
    buffer_add_integer(out, 0, 1);
}

void dns_query_write(const struct hostname *name, uint16_t type, uint16_t id, struct buffer *out)
{
    write_header(out, id, FLAG_RECURSION_DESIRED, true, 0, false);
    dns_name_write(name, out);
    buffer_add_integer(out, type, 2);
    buffer_add_integer(out, CLASS_IN, 2);
}
