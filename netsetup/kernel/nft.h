/*
 * A small language over libnftnl for writer one atomic nftables batch. Like a buffer, a batch
 * remembers a failure, so its author writes it all and checks once, at nft_commit().
 */
#pragma once

/* Before the kernel's headers, which saved leave these names alone. */
#include <net/if.h>
#include <netinet/in.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>

#include "lib/base/buffer.h"
#include "netsetup/kernel/netlink.h"

struct nft_batch {
    struct buffer messages;
    uint16_t family;   /* of the table that is being written, */
    const char *table; /* and its name */
    uint32_t sets;
    struct nftnl_rule *rule; /* that is being written */
};

/* A field of the packet, or something that the kernel knows of it. */
struct nft_field {
    enum {
        NFT_FROM_PAYLOAD,
        NFT_FROM_META,
        NFT_FROM_CONNECTION,
        NFT_FROM_ROUTES, /* the type of its destination address */
    } source;
    uint32_t base_or_key;
    uint32_t offset, size;
};

#define NFT_META(key, size) ((struct nft_field){NFT_FROM_META, NFT_META_##key, 0, size})
#define NFT_CONNECTION(key, size) ((struct nft_field){NFT_FROM_CONNECTION, NFT_CT_##key, 0, size})
#define NFT_DESTINATION_TYPE ((struct nft_field){NFT_FROM_ROUTES, 0, 0, 4})
#define NFT_PAYLOAD(base, offset, size)                                                            \
    ((struct nft_field){NFT_FROM_PAYLOAD, NFT_PAYLOAD_##base##_HEADER, offset, size})
/* A concatenation, as two arguments. */
#define NFT_KEY(...)                                                                               \
    (const struct nft_field[]){__VA_ARGS__},                                                       \
        sizeof((const struct nft_field[]){__VA_ARGS__}) / sizeof(struct nft_field)

/* The numbers by which the nft program knows how to print a set. */
enum nft_type {
    NFT_TYPE_NONE = 0,
    NFT_TYPE_IPV4 = 7,
    NFT_TYPE_MAC = 9,
    NFT_TYPE_MARK = 19,
    NFT_TYPE_LINK = 20,
};
#define NFT_TYPE_PAIR(first, second) ((uint32_t)(first) << 6 | (second))

struct nft_set {
    const char *name;
    uint32_t key_type, key_size;
    enum nft_type value_type; /* of a map; its values take four bytes, or a MAC's six */
    bool is_meter;
    bool has_one_element; /* the first that nft_learn() offers */
};

enum {
    NFT_NO_HOOK = -1
};

struct nft_hook {
    const char *chain;
    int number, priority;
    bool accepts_by_default; /* what no rule decides */
    bool is_nat;
    const char *device;
};

void nft_begin(struct nft_batch *nft);
MUST_CHECK int nft_commit(struct nft_batch *nft, struct mnl_socket *socket);

/* Counts the commits to this namespace's ruleset, whoever made them. */
MUST_CHECK int nft_read_generation(struct mnl_socket *socket, uint32_t *generation);

void nft_flush_ruleset(struct nft_batch *nft);
void nft_add_table(struct nft_batch *nft);
/* Whether or not it is there. One that is `owned` lasts only as long as the committing socket. */
void nft_delete_table(struct nft_batch *nft, bool owned);
void nft_replace_table(struct nft_batch *nft, bool owned);
bool nft_has_table(struct mnl_socket *socket, uint16_t family);
/* With NFT_NO_HOOK it is a chain to go to. Otherwise its policy is drop. */
void nft_add_chain(struct nft_batch *nft, const char *name, int hook, int priority);
void nft_add_hook(struct nft_batch *nft, const struct nft_hook *hook);
void nft_add_set(struct nft_batch *nft, const struct nft_set *set);
/* `value` is for a map. */
void nft_change_element(struct nft_batch *nft, const struct nft_set *set, bool add,
                        struct slice key, uint32_t value);

/* Room for the next message. NULL, with the batch failed, if that or its `object` is lacking. */
struct nlmsghdr *nft_begin_message(struct nft_batch *nft, uint16_t type, uint16_t flags,
                                   const void *object);
void nft_end_message(struct nft_batch *nft, const struct nlmsghdr *header);

/* A rule is nft_rule(), any matches and statements, and one of the endings below. */
void nft_rule(struct nft_batch *nft, const char *chain);
void nft_match(struct nft_batch *nft, struct nft_field field, const void *value);
void nft_match_not(struct nft_batch *nft, struct nft_field field, const void *value);
/* For a field of one byte or four. With no mask it matches whenever the packet has that field. */
void nft_match_masked(struct nft_batch *nft, struct nft_field field, uint32_t mask, uint32_t value);
void nft_match_set(struct nft_batch *nft, const struct nft_set *set, const struct nft_field *key,
                   size_t count);
void nft_set_mark_from(struct nft_batch *nft, const struct nft_set *map,
                       const struct nft_field *key, size_t count);
/* Matches if the key is in the set, or can be added. For a map the value follows the key. */
void nft_learn(struct nft_batch *nft, const struct nft_set *set, const struct nft_field *key,
               size_t count);
/* For fields of the packet that no checksum covers. */
void nft_write(struct nft_batch *nft, struct nft_field field, const void *value);
void nft_write_from(struct nft_batch *nft, struct nft_field field, const struct nft_set *map,
                    struct nft_field key);
void nft_match_limit(struct nft_batch *nft, uint64_t per_second, uint32_t burst);
/* Matches while this mark has come by fewer than `per_second` times a second. */
void nft_match_rate(struct nft_batch *nft, const struct nft_set *meter, uint64_t per_second,
                    uint32_t burst);
/* To the address that the map has for the packet's mark. With no socket there, no match.
 * Port 0 is the packet's own. */
void nft_tproxy(struct nft_batch *nft, const struct nft_set *map, uint16_t port);
void nft_log(struct nft_batch *nft, uint16_t group);

void nft_end(struct nft_batch *nft);
/* NF_ACCEPT, NF_DROP, or NFT_JUMP or NFT_GOTO with a chain. */
void nft_end_verdict(struct nft_batch *nft, int verdict, const char *chain);
void nft_end_redirect(struct nft_batch *nft, uint16_t port);
void nft_end_reject(struct nft_batch *nft, enum nft_reject_types type, uint8_t icmp_code);
