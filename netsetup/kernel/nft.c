#include "netsetup/kernel/nft.h"

#include <arpa/inet.h>
#include <libnftnl/chain.h>
#include <libnftnl/set.h>
#include <libnftnl/table.h>
#include <libnftnl/udata.h>
#include <linux/netfilter/nfnetlink.h>

#include "lib/net/socket.h"

#define TABLE "postern"
#define BATCH_MAX (32 * MIB)
#define MESSAGE_MAX (4 * KIB)
#define SMALL_BATCH_MAX (64 * KIB) /* fits in a socket's default send buffer */

enum {
    METER_SIZE = 65535,
    METER_TIMEOUT_MS = 10000,
    HOST_BYTE_ORDER = 1, /* a value in the user data that the nft program keeps for a set */
};

struct nlmsghdr *nft_begin_message(struct nft_batch *nft, uint16_t type, uint16_t flags,
                                   const void *object)
{
    char *room = object ? buffer_reserve(&nft->messages, MESSAGE_MAX) : NULL;

    nft->messages.failed |= !room;
    if (!room)
        return NULL;
    memset(room, 0, MESSAGE_MAX);
    return nftnl_nlmsg_build_hdr(room, type, nft->family, flags, 0);
}

void nft_end_message(struct nft_batch *nft, const struct nlmsghdr *header)
{
    buffer_commit(&nft->messages, NLMSG_ALIGN(header->nlmsg_len));
}

void nft_begin(struct nft_batch *nft)
{
    *nft = (struct nft_batch){.messages = BUFFER_UP_TO(BATCH_MAX), .table = TABLE};
    char *room = buffer_reserve(&nft->messages, MESSAGE_MAX);
    if (room)
        nft_end_message(nft, nftnl_batch_begin(room, 0));
}

int nft_commit(struct nft_batch *nft, struct mnl_socket *socket)
{
    char *room = buffer_reserve(&nft->messages, MESSAGE_MAX);
    int status = room ? 0 : -ENOMEM;

    if (room)
        nft_end_message(nft, nftnl_batch_end(room, 0));

    struct slice batch = buffer_slice(&nft->messages);
    if (status == 0 && batch.size > SMALL_BATCH_MAX)
        status = socket_set_option(mnl_socket_get_fd(socket), SOL_SOCKET, SO_SNDBUFFORCE,
                                   (int)batch.size);
    if (status == 0 && mnl_socket_sendto(socket, batch.data, batch.size) < 0)
        status = errno_code();
    buffer_free(&nft->messages);
    return status < 0 ? status : netlink_drain(socket, NULL, NULL);
}

static int store_generation(const struct nlmsghdr *message, void *generation)
{
    const struct nlattr *id = netlink_find_attribute(message, sizeof(struct nfgenmsg), NFTA_GEN_ID);

    if (id)
        *(uint32_t *)generation = ntohl(mnl_attr_get_u32(id));
    return MNL_CB_OK;
}

int nft_read_generation(struct mnl_socket *socket, uint32_t *generation)
{
    struct netlink_request request;

    netlink_begin(&request, NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_GETGEN, 0, sizeof(struct nfgenmsg));
    return netlink_exchange(socket, &request, store_generation, generation);
}

void nft_flush_ruleset(struct nft_batch *nft)
{
    nft->family = NFPROTO_UNSPEC;
    struct nlmsghdr *header = nft_begin_message(nft, NFT_MSG_DELTABLE, 0, TABLE);
    if (header)
        nft_end_message(nft, header);
}

static void change_table(struct nft_batch *nft, bool add)
{
    struct nlmsghdr *header = nft_begin_message(nft, add ? NFT_MSG_NEWTABLE : NFT_MSG_DELTABLE,
                                                add ? NLM_F_CREATE : 0, nft->table);
    if (!header)
        return;
    mnl_attr_put_strz(header, NFTA_TABLE_NAME, nft->table);
    nft_end_message(nft, header);
}

void nft_add_table(struct nft_batch *nft)
{
    change_table(nft, true);
}

void nft_delete_table(struct nft_batch *nft)
{
    change_table(nft, true);
    change_table(nft, false);
}

void nft_replace_table(struct nft_batch *nft)
{
    nft_delete_table(nft);
    nft_add_table(nft);
}

bool nft_has_table(struct mnl_socket *socket, uint16_t family)
{
    struct netlink_request request;
    struct nfgenmsg *header =
        netlink_begin(&request, NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_GETTABLE, 0, sizeof(*header));

    header->nfgen_family = (uint8_t)family;
    mnl_attr_put_strz(request.header, NFTA_TABLE_NAME, TABLE);
    return netlink_exchange(socket, &request, NULL, NULL) == 0;
}

void nft_add_hook(struct nft_batch *nft, const struct nft_hook *hook)
{
    struct nftnl_chain *chain = nftnl_chain_alloc();
    struct nlmsghdr *header = nft_begin_message(nft, NFT_MSG_NEWCHAIN, NLM_F_CREATE, chain);

    if (header) {
        nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, nft->table);
        nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, hook->chain);
        if (hook->number != NFT_NO_HOOK) {
            nftnl_chain_set_str(chain, NFTNL_CHAIN_TYPE, hook->reroutes ? "route" : "filter");
            nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, (uint32_t)hook->number);
            nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, hook->priority);
            nftnl_chain_set_u32(chain, NFTNL_CHAIN_POLICY,
                                hook->accepts_by_default ? NF_ACCEPT : NF_DROP);
        }
        if (hook->device)
            nftnl_chain_set_str(chain, NFTNL_CHAIN_DEV, hook->device);
        nftnl_chain_nlmsg_build_payload(header, chain);
        nft_end_message(nft, header);
    }
    if (chain)
        nftnl_chain_free(chain);
}

void nft_add_chain(struct nft_batch *nft, const char *name, int hook, int priority)
{
    nft_add_hook(nft, &(struct nft_hook){.chain = name, .number = hook, .priority = priority});
}

static struct nftnl_set *make_set(const struct nft_batch *nft, const struct nft_set *set)
{
    struct nftnl_set *object = nftnl_set_alloc();

    if (object) {
        nftnl_set_set_str(object, NFTNL_SET_TABLE, nft->table);
        nftnl_set_set_str(object, NFTNL_SET_NAME, set->name);
    }
    return object;
}

/* Without this, `nft list ruleset` prints marks and link indexes with their bytes swapped. */
static void set_byte_order_hint(struct nftnl_set *object, const struct nft_set *set)
{
    struct nftnl_udata_buf *user_data = nftnl_udata_buf_alloc(NFT_USERDATA_MAXLEN);
    if (!user_data)
        return;
    if (set->key_type == NFT_TYPE_MARK || set->key_type == NFT_TYPE_LINK)
        nftnl_udata_put_u32(user_data, NFTNL_UDATA_SET_KEYBYTEORDER, HOST_BYTE_ORDER);
    if (set->value_type == NFT_TYPE_MARK)
        nftnl_udata_put_u32(user_data, NFTNL_UDATA_SET_DATABYTEORDER, HOST_BYTE_ORDER);
    if (nftnl_udata_buf_len(user_data) > 0)
        nftnl_set_set_data(object, NFTNL_SET_USERDATA, nftnl_udata_buf_data(user_data),
                           nftnl_udata_buf_len(user_data));
    nftnl_udata_buf_free(user_data);
}

void nft_add_set(struct nft_batch *nft, const struct nft_set *set)
{
    struct nftnl_set *object = make_set(nft, set);
    struct nlmsghdr *header = nft_begin_message(nft, NFT_MSG_NEWSET, NLM_F_CREATE, object);

    if (header) {
        nftnl_set_set_u32(object, NFTNL_SET_ID, ++nft->sets);
        nftnl_set_set_u32(object, NFTNL_SET_KEY_TYPE, set->key_type);
        nftnl_set_set_u32(object, NFTNL_SET_KEY_LEN, set->key_size);
        if (set->has_one_element) {
            nftnl_set_set_u32(object, NFTNL_SET_FLAGS, NFT_SET_EVAL);
            nftnl_set_set_u32(object, NFTNL_SET_DESC_SIZE, 1);
        }
        if (set->value_type != NFT_TYPE_NONE) {
            nftnl_set_set_u32(object, NFTNL_SET_FLAGS,
                              NFT_SET_MAP | (set->has_one_element ? NFT_SET_EVAL : 0));
            nftnl_set_set_u32(object, NFTNL_SET_DATA_TYPE, set->value_type);
            nftnl_set_set_u32(object, NFTNL_SET_DATA_LEN, set->value_type == NFT_TYPE_MAC ? 6 : 4);
        } else if (set->is_meter) {
            nftnl_set_set_u32(object, NFTNL_SET_FLAGS, NFT_SET_EVAL | NFT_SET_TIMEOUT);
            nftnl_set_set_u64(object, NFTNL_SET_TIMEOUT, METER_TIMEOUT_MS);
            nftnl_set_set_u32(object, NFTNL_SET_DESC_SIZE, METER_SIZE);
        }
        set_byte_order_hint(object, set);
        nftnl_set_nlmsg_build_payload(header, object);
        nft_end_message(nft, header);
    }
    if (object)
        nftnl_set_free(object);
}

void nft_change_element(struct nft_batch *nft, const struct nft_set *set, bool add,
                        struct slice key, uint32_t value)
{
    struct nftnl_set *object = make_set(nft, set);
    struct nftnl_set_elem *element = object ? nftnl_set_elem_alloc() : NULL;
    struct nlmsghdr *header = nft_begin_message(nft, add ? NFT_MSG_NEWSETELEM : NFT_MSG_DELSETELEM,
                                                add ? NLM_F_CREATE | NLM_F_EXCL : 0, element);

    if (element)
        nftnl_set_elem_add(object, element);
    if (header) {
        nftnl_set_elem_set(element, NFTNL_SET_ELEM_KEY, key.data, (uint32_t)key.size);
        if (add && set->value_type != NFT_TYPE_NONE)
            nftnl_set_elem_set(element, NFTNL_SET_ELEM_DATA, &value, sizeof(value));
        nftnl_set_elems_nlmsg_build_payload(header, object);
        nft_end_message(nft, header);
    }
    if (object)
        nftnl_set_free(object);
}
