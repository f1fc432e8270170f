#include "dnsd/upstream/answer.h"

#include <ldns/ldns.h>

enum {
    CHAIN_MAX = 16,
    NEGATIVE_TTL_WITHOUT_SOA = 5,
    SOA_MINIMUM_FIELD = 6,
};

static bool is_record_of(const ldns_rr *record, const ldns_rdf *owner, unsigned type)
{
    return ldns_rr_get_type(record) == type && ldns_rr_get_class(record) == LDNS_RR_CLASS_IN &&
           ldns_dname_compare(ldns_rr_owner(record), owner) == 0;
}

/* RFC 2181 section 8: a TTL with its top bit set counts as zero. */
static void shorten_ttl(uint32_t *ttl, uint32_t to)
{
    *ttl = to > INT32_MAX ? 0 : MIN(*ttl, to);
}

/* Returns the name at the end of the CNAME chain, or NULL if the chain loops or is malformed. */
static const ldns_rdf *follow_aliases(const ldns_rr_list *records, const ldns_rdf *owner,
                                      uint32_t *ttl)
{
    for (unsigned step = 0; step < CHAIN_MAX; step++) {
        const ldns_rr *alias = NULL;
        for (size_t i = 0; !alias && i < ldns_rr_list_rr_count(records); i++)
            if (is_record_of(ldns_rr_list_rr(records, i), owner, LDNS_RR_TYPE_CNAME))
                alias = ldns_rr_list_rr(records, i);
        if (!alias || ldns_rr_rd_count(alias) != 1)
            return alias ? NULL : owner;
        shorten_ttl(ttl, ldns_rr_ttl(alias));
        owner = ldns_rr_rdf(alias, 0);
    }
    return NULL;
}

/* Skips a record that lacks its last fields. ldns accepts such a record, but clients do not. */
static void add_record(const ldns_rr *record, struct buffer *out)
{
    const ldns_rr_descriptor *descriptor = ldns_rr_descript(ldns_rr_get_type(record));
    size_t fields = ldns_rr_rd_count(record), size = 0;

    for (size_t i = 0; i < fields; i++)
        size += ldns_rdf_size(ldns_rr_rdf(record, i));
    if (fields == 0 || fields < ldns_rr_descriptor_minimum(descriptor) ||
        2 + size > out->limit - buffer_size(out))
        return;
    buffer_add_integer(out, size, 2);
    for (size_t i = 0; i < fields; i++) {
        const ldns_rdf *field = ldns_rr_rdf(record, i);
        buffer_add(out, (struct slice){(const char *)ldns_rdf_data(field), ldns_rdf_size(field)});
    }
}

/* RFC 2308 section 5. */
static uint32_t negative_ttl(const ldns_rr_list *authority)
{
    for (size_t i = 0; i < ldns_rr_list_rr_count(authority); i++) {
        const ldns_rr *record = ldns_rr_list_rr(authority, i);
        uint32_t ttl = ANSWER_NEGATIVE_TTL_MAX;
        if (ldns_rr_get_type(record) != LDNS_RR_TYPE_SOA ||
            ldns_rr_rd_count(record) <= SOA_MINIMUM_FIELD)
            continue;
        shorten_ttl(&ttl, ldns_rr_ttl(record));
        shorten_ttl(&ttl, ldns_rdf2native_int32(ldns_rr_rdf(record, SOA_MINIMUM_FIELD)));
        return ttl;
    }
    return NEGATIVE_TTL_WITHOUT_SOA;
}

static int flatten(const ldns_pkt *packet, const ldns_rdf *query_name, uint16_t type,
                   struct dns_answer **answer)
{
    const ldns_rr_list *records = ldns_pkt_answer(packet), *questions = ldns_pkt_question(packet);
    enum dns_code code = (enum dns_code)ldns_pkt_get_rcode(packet);
    char storage[ANSWER_SIZE_MAX];
    struct buffer kept = BUFFER_IN(storage);
    uint32_t ttl = ANSWER_TTL_MAX;

    if (!ldns_pkt_qr(packet) || ldns_pkt_tc(packet) ||
        (code != DNS_NOERROR && code != DNS_NXDOMAIN) || ldns_rr_list_rr_count(questions) != 1 ||
        !is_record_of(ldns_rr_list_rr(questions, 0), query_name, type))
        return -EBADMSG;

    const ldns_rdf *owner = follow_aliases(records, query_name, &ttl);
    if (!owner)
        return -EBADMSG;
    for (size_t i = 0; code == DNS_NOERROR && i < ldns_rr_list_rr_count(records); i++) {
        const ldns_rr *record = ldns_rr_list_rr(records, i);
        if (is_record_of(record, owner, type)) {
            add_record(record, &kept);
            shorten_ttl(&ttl, ldns_rr_ttl(record));
        }
    }
    if (buffer_size(&kept) == 0)
        shorten_ttl(&ttl, negative_ttl(ldns_pkt_authority(packet)));

    struct dns_answer *result = malloc(sizeof(*result) + buffer_size(&kept));
    if (!result)
        return -ENOMEM;
    *result = (struct dns_answer){.code = code, .ttl = ttl, .size = buffer_size(&kept)};
    memcpy(result->records, storage, result->size);
    *answer = result;
    return 0;
}

int answer_parse(struct slice message, const struct hostname *name, uint16_t type,
                 struct dns_answer **answer)
{
    ldns_pkt *packet = NULL;

    if (ldns_wire2pkt(&packet, (const uint8_t *)message.data, message.size) != LDNS_STATUS_OK)
        return -EBADMSG;

    ldns_rdf *query_name = ldns_dname_new_frm_str(name->text);
    int status = query_name ? flatten(packet, query_name, type, answer) : -ENOMEM;
    ldns_rdf_deep_free(query_name);
    ldns_pkt_free(packet);
    return status;
}
