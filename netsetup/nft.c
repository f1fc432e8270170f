#include "netsetup/nft.h"

#include <arpa/inet.h>
#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/set.h>
#include <libnftnl/table.h>
#include <libnftnl/udata.h>
#include <linux/netfilter/nfnetlink.h>

#include "lib/net/socket.h"

#define TABLE "postern"
#define BATCH_MAX (32 * MIB)
#define MESSAGE_MAX (4 * KIB)

enum {
    METER_SIZE = 65535,
    METER_TIMEOUT_MS = 10000,
    HOST_BYTE_ORDER = 1, /* in the nft program's notes on a set */
};

/* Room for the next message. NULL, with the batch failed, if that or its `object` is lacking. */
static struct nlmsghdr *begin_message(struct nft *nft, uint16_t type, uint16_t flags,
                                      const void *object)
{
    char *room = object ? buffer_reserve(&nft->messages, MESSAGE_MAX) : NULL;

    nft->messages.failed |= !room;
    if (!room)
        return NULL;
    memset(room, 0, MESSAGE_MAX);
    return nftnl_nlmsg_build_hdr(room, type, nft->family, flags, 0);
}

static void end_message(struct nft *nft, const struct nlmsghdr *header)
{
    buffer_commit(&nft->messages, NLMSG_ALIGN(header->nlmsg_len));
}

void nft_begin(struct nft *nft)
{
    *nft = (struct nft){.messages = BUFFER_UP_TO(BATCH_MAX)};
    char *room = buffer_reserve(&nft->messages, MESSAGE_MAX);
    if (room)
        end_message(nft, nftnl_batch_begin(room, 0));
}

int nft_commit(struct nft *nft, struct mnl_socket *socket)
{
    char *room = buffer_reserve(&nft->messages, MESSAGE_MAX);
    int status = room ? 0 : -ENOMEM;

    if (room)
        end_message(nft, nftnl_batch_end(room, 0));

    struct slice batch = buffer_slice(&nft->messages);
    if (status == 0 && batch.size > 64 * KIB)
        status = socket_set_option(mnl_socket_get_fd(socket), SOL_SOCKET, SO_SNDBUFFORCE,
                                   (int)batch.size);
    if (status == 0 && mnl_socket_sendto(socket, batch.data, batch.size) < 0)
        status = errno_code();
    buffer_free(&nft->messages);
    return status < 0 ? status : netlink_drain(socket, NULL, NULL);
}

static int keep_generation(const struct nlmsghdr *message, void *generation)
{
    const struct nlattr *id = netlink_find(message, sizeof(struct nfgenmsg), NFTA_GEN_ID);

    if (id)
        *(uint32_t *)generation = ntohl(mnl_attr_get_u32(id));
    return MNL_CB_OK;
}

int nft_read_generation(struct mnl_socket *socket, uint32_t *generation)
{
    struct netlink_request request;

    netlink_begin(&request, NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_GETGEN, 0, sizeof(struct nfgenmsg));
    return netlink_ask(socket, &request, keep_generation, generation);
}

void nft_flush_ruleset(struct nft *nft)
{
    nft->family = NFPROTO_UNSPEC;
    struct nlmsghdr *header = begin_message(nft, NFT_MSG_DELTABLE, 0, nft);
    if (header)
        end_message(nft, header);
}

void nft_add_table(struct nft *nft)
{
    struct nlmsghdr *header = begin_message(nft, NFT_MSG_NEWTABLE, NLM_F_CREATE, TABLE);
    if (!header)
        return;
    mnl_attr_put_strz(header, NFTA_TABLE_NAME, TABLE);
    end_message(nft, header);
}

void nft_add_chain(struct nft *nft, const char *name, int hook, int priority)
{
    struct nftnl_chain *chain = nftnl_chain_alloc();
    struct nlmsghdr *header = begin_message(nft, NFT_MSG_NEWCHAIN, NLM_F_CREATE, chain);

    if (header) {
        nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, TABLE);
        nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, name);
        if (hook >= 0) {
            nftnl_chain_set_str(chain, NFTNL_CHAIN_TYPE, "filter");
            nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, (uint32_t)hook);
            nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, priority);
            nftnl_chain_set_u32(chain, NFTNL_CHAIN_POLICY, NF_DROP);
        }
        nftnl_chain_nlmsg_build_payload(header, chain);
        end_message(nft, header);
    }
    if (chain)
        nftnl_chain_free(chain);
}

static struct nftnl_set *make_set(const struct nft_set *set)
{
    struct nftnl_set *made = nftnl_set_alloc();

    if (made) {
        nftnl_set_set_str(made, NFTNL_SET_TABLE, TABLE);
        nftnl_set_set_str(made, NFTNL_SET_NAME, set->name);
    }
    return made;
}

/* Without this, `nft list ruleset` shows marks and link numbers with their bytes swapped. */
static void note_byte_order(struct nftnl_set *made, const struct nft_set *set)
{
    struct nftnl_udata_buf *notes = nftnl_udata_buf_alloc(NFT_USERDATA_MAXLEN);
    if (!notes)
        return;
    if (set->key_type == NFT_TYPE_MARK || set->key_type == NFT_TYPE_LINK)
        nftnl_udata_put_u32(notes, NFTNL_UDATA_SET_KEYBYTEORDER, HOST_BYTE_ORDER);
    if (set->value_type == NFT_TYPE_MARK)
        nftnl_udata_put_u32(notes, NFTNL_UDATA_SET_DATABYTEORDER, HOST_BYTE_ORDER);
    if (nftnl_udata_buf_len(notes) > 0)
        nftnl_set_set_data(made, NFTNL_SET_USERDATA, nftnl_udata_buf_data(notes),
                           nftnl_udata_buf_len(notes));
    nftnl_udata_buf_free(notes);
}

void nft_add_set(struct nft *nft, const struct nft_set *set)
{
    struct nftnl_set *made = make_set(set);
    struct nlmsghdr *header = begin_message(nft, NFT_MSG_NEWSET, NLM_F_CREATE, made);

    if (header) {
        nftnl_set_set_u32(made, NFTNL_SET_ID, ++nft->sets);
        nftnl_set_set_u32(made, NFTNL_SET_KEY_TYPE, set->key_type);
        nftnl_set_set_u32(made, NFTNL_SET_KEY_LEN, set->key_size);
        if (set->value_type != NFT_TYPE_NONE) {
            nftnl_set_set_u32(made, NFTNL_SET_FLAGS, NFT_SET_MAP);
            nftnl_set_set_u32(made, NFTNL_SET_DATA_TYPE, set->value_type);
            nftnl_set_set_u32(made, NFTNL_SET_DATA_LEN, sizeof(uint32_t));
        } else if (set->is_meter) {
            nftnl_set_set_u32(made, NFTNL_SET_FLAGS, NFT_SET_EVAL | NFT_SET_TIMEOUT);
            nftnl_set_set_u64(made, NFTNL_SET_TIMEOUT, METER_TIMEOUT_MS);
            nftnl_set_set_u32(made, NFTNL_SET_DESC_SIZE, METER_SIZE);
        }
        note_byte_order(made, set);
        nftnl_set_nlmsg_build_payload(header, made);
        end_message(nft, header);
    }
    if (made)
        nftnl_set_free(made);
}

void nft_change_element(struct nft *nft, const struct nft_set *set, bool add, struct slice key,
                        uint32_t value)
{
    struct nftnl_set *made = make_set(set);
    struct nftnl_set_elem *element = made ? nftnl_set_elem_alloc() : NULL;
    struct nlmsghdr *header = begin_message(nft, add ? NFT_MSG_NEWSETELEM : NFT_MSG_DELSETELEM,
                                            add ? NLM_F_CREATE | NLM_F_EXCL : 0, element);

    if (element)
        nftnl_set_elem_add(made, element);
    if (header) {
        nftnl_set_elem_set(element, NFTNL_SET_ELEM_KEY, key.data, (uint32_t)key.size);
        if (add && set->value_type != NFT_TYPE_NONE)
            nftnl_set_elem_set(element, NFTNL_SET_ELEM_DATA, &value, sizeof(value));
        nftnl_set_elems_nlmsg_build_payload(header, made);
        end_message(nft, header);
    }
    if (made)
        nftnl_set_free(made);
}

void nft_rule(struct nft *nft, const char *chain)
{
    nft->rule = nftnl_rule_alloc();
    INVARIANT(nft->rule);
    nftnl_rule_set_str(nft->rule, NFTNL_RULE_TABLE, TABLE);
    nftnl_rule_set_str(nft->rule, NFTNL_RULE_CHAIN, chain);
}

/* A rule that lacked a match would let more through, so there is no carrying on without one. */
static struct nftnl_expr *make_expression(const char *kind)
{
    struct nftnl_expr *expression = nftnl_expr_alloc(kind);
    INVARIANT(expression);
    return expression;
}

static struct nftnl_expr *add_expression(struct nft *nft, const char *kind)
{
    struct nftnl_expr *expression = make_expression(kind);
    nftnl_rule_add_expr(nft->rule, expression);
    return expression;
}

/* Loads the fields into consecutive registers, from the first. */
static void load(struct nft *nft, const struct nft_field *fields, size_t count)
{
    uint32_t target = NFT_REG32_00;

    for (const struct nft_field *field = fields; field < fields + count; field++) {
        struct nftnl_expr *expression = add_expression(nft, field->is_meta ? "meta" : "payload");
        if (field->is_meta) {
            nftnl_expr_set_u32(expression, NFTNL_EXPR_META_KEY, field->base_or_key);
            nftnl_expr_set_u32(expression, NFTNL_EXPR_META_DREG, target);
        } else {
            nftnl_expr_set_u32(expression, NFTNL_EXPR_PAYLOAD_BASE, field->base_or_key);
            nftnl_expr_set_u32(expression, NFTNL_EXPR_PAYLOAD_OFFSET, field->offset);
            nftnl_expr_set_u32(expression, NFTNL_EXPR_PAYLOAD_LEN, field->size);
            nftnl_expr_set_u32(expression, NFTNL_EXPR_PAYLOAD_DREG, target);
        }
        target += (field->size + 3) / 4;
    }
}

static void compare(struct nft *nft, const void *value, uint32_t size)
{
    struct nftnl_expr *expression = add_expression(nft, "cmp");

    nftnl_expr_set_u32(expression, NFTNL_EXPR_CMP_SREG, NFT_REG32_00);
    nftnl_expr_set_u32(expression, NFTNL_EXPR_CMP_OP, NFT_CMP_EQ);
    nftnl_expr_set(expression, NFTNL_EXPR_CMP_DATA, value, size);
}

static void look_up(struct nft *nft, const struct nft_set *set, bool keep_value)
{
    struct nftnl_expr *expression = add_expression(nft, "lookup");

    nftnl_expr_set_u32(expression, NFTNL_EXPR_LOOKUP_SREG, NFT_REG32_00);
    nftnl_expr_set_str(expression, NFTNL_EXPR_LOOKUP_SET, set->name);
    if (keep_value)
        nftnl_expr_set_u32(expression, NFTNL_EXPR_LOOKUP_DREG, NFT_REG32_00);
}

void nft_match(struct nft *nft, struct nft_field field, const void *value)
{
    load(nft, &field, 1);
    compare(nft, value, field.size);
}

void nft_match_masked(struct nft *nft, struct nft_field field, uint32_t mask, uint32_t value)
{
    const uint32_t zero = 0;

    load(nft, &field, 1);
    struct nftnl_expr *expression = add_expression(nft, "bitwise");
    nftnl_expr_set_u32(expression, NFTNL_EXPR_BITWISE_SREG, NFT_REG32_00);
    nftnl_expr_set_u32(expression, NFTNL_EXPR_BITWISE_DREG, NFT_REG32_00);
    nftnl_expr_set_u32(expression, NFTNL_EXPR_BITWISE_LEN, sizeof(mask));
    nftnl_expr_set(expression, NFTNL_EXPR_BITWISE_MASK, &mask, sizeof(mask));
    nftnl_expr_set(expression, NFTNL_EXPR_BITWISE_XOR, &zero, sizeof(zero));
    compare(nft, &value, sizeof(value));
}

void nft_match_set(struct nft *nft, const struct nft_set *set, const struct nft_field *key,
                   size_t count)
{
    load(nft, key, count);
    look_up(nft, set, false);
}

void nft_set_mark_from(struct nft *nft, const struct nft_set *map, const struct nft_field *key,
                       size_t count)
{
    load(nft, key, count);
    look_up(nft, map, true);
    struct nftnl_expr *expression = add_expression(nft, "meta");
    nftnl_expr_set_u32(expression, NFTNL_EXPR_META_KEY, NFT_META_MARK);
    nftnl_expr_set_u32(expression, NFTNL_EXPR_META_SREG, NFT_REG32_00);
}

void nft_match_rate(struct nft *nft, const struct nft_set *meter, uint64_t per_second,
                    uint32_t burst)
{
    struct nftnl_expr *limit = make_expression("limit");

    nftnl_expr_set_u64(limit, NFTNL_EXPR_LIMIT_RATE, per_second);
    nftnl_expr_set_u64(limit, NFTNL_EXPR_LIMIT_UNIT, 1);
    nftnl_expr_set_u32(limit, NFTNL_EXPR_LIMIT_BURST, burst);
    nftnl_expr_set_u32(limit, NFTNL_EXPR_LIMIT_TYPE, NFT_LIMIT_PKTS);

    load(nft, NFT_KEY(NFT_META(MARK, 4)));
    struct nftnl_expr *update = add_expression(nft, "dynset");
    nftnl_expr_set_u32(update, NFTNL_EXPR_DYNSET_SREG_KEY, NFT_REG32_00);
    nftnl_expr_set_u32(update, NFTNL_EXPR_DYNSET_OP, NFT_DYNSET_OP_UPDATE);
    nftnl_expr_set_str(update, NFTNL_EXPR_DYNSET_SET_NAME, meter->name);
    nftnl_expr_add_expr(update, NFTNL_EXPR_DYNSET_EXPR, limit);
}

void nft_tproxy(struct nft *nft, const struct nft_set *map, uint16_t port)
{
    uint16_t wire_port = htons(port);

    load(nft, NFT_KEY(NFT_META(MARK, 4)));
    look_up(nft, map, true);
    struct nftnl_expr *immediate = add_expression(nft, "immediate");
    nftnl_expr_set_u32(immediate, NFTNL_EXPR_IMM_DREG, NFT_REG_2);
    nftnl_expr_set(immediate, NFTNL_EXPR_IMM_DATA, &wire_port, sizeof(wire_port));

    struct nftnl_expr *tproxy = add_expression(nft, "tproxy");
    nftnl_expr_set_u32(tproxy, NFTNL_EXPR_TPROXY_FAMILY, NFPROTO_IPV4);
    nftnl_expr_set_u32(tproxy, NFTNL_EXPR_TPROXY_REG_ADDR, NFT_REG32_00);
    nftnl_expr_set_u32(tproxy, NFTNL_EXPR_TPROXY_REG_PORT, NFT_REG_2);
}

void nft_log(struct nft *nft, uint16_t group)
{
    nftnl_expr_set_u16(add_expression(nft, "log"), NFTNL_EXPR_LOG_GROUP, group);
}

void nft_end(struct nft *nft)
{
    struct nlmsghdr *header =
        begin_message(nft, NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND, nft->rule);

    if (header) {
        nftnl_rule_nlmsg_build_payload(header, nft->rule);
        end_message(nft, header);
    }
    nftnl_rule_free(nft->rule);
    nft->rule = NULL;
}

void nft_end_verdict(struct nft *nft, int verdict, const char *chain)
{
    struct nftnl_expr *expression = add_expression(nft, "immediate");

    nftnl_expr_set_u32(expression, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
    nftnl_expr_set_u32(expression, NFTNL_EXPR_IMM_VERDICT, (uint32_t)verdict);
    if (chain)
        nftnl_expr_set_str(expression, NFTNL_EXPR_IMM_CHAIN, chain);
    nft_end(nft);
}

void nft_end_reject(struct nft *nft, enum nft_reject_types type, uint8_t icmp_code)
{
    struct nftnl_expr *expression = add_expression(nft, "reject");

    nftnl_expr_set_u32(expression, NFTNL_EXPR_REJECT_TYPE, type);
    nftnl_expr_set_u8(expression, NFTNL_EXPR_REJECT_CODE, icmp_code);
    nft_end(nft);
}
