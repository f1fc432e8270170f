/* The packet fields and the log limits that Postern's nftables rules use. */
#pragma once

#include "netsetup/kernel/nft.h"

#define LINK NFT_META(IIF, 4)
#define OUT_LINK NFT_META(OIF, 4)
#define LINK_GROUP NFT_META(IIFGROUP, 4)
#define OUT_LINK_GROUP NFT_META(OIFGROUP, 4)
#define OUT_LINK_KIND NFT_META(OIFKIND, IFNAMSIZ)
#define MARK NFT_META(MARK, 4)
#define PROTOCOL NFT_META(L4PROTO, 1)

#define ETHER_DESTINATION NFT_PAYLOAD(LL, 0, 6)
#define ETHER_SOURCE NFT_PAYLOAD(LL, 6, 6)
/* The type as it was on the wire: for this offset the kernel restores a VLAN tag. */
#define ETHER_TYPE NFT_PAYLOAD(LL, 12, 2)

#define ARP_FORMAT NFT_PAYLOAD(NETWORK, 0, 6)
#define ARP_SENDER_MAC NFT_PAYLOAD(NETWORK, 8, 6)
#define ARP_SENDER_ADDRESS NFT_PAYLOAD(NETWORK, 14, 4)
#define ARP_TARGET_MAC NFT_PAYLOAD(LL, 32, 6)
#define ARP_TARGET_ADDRESS NFT_PAYLOAD(NETWORK, 24, 4)

#define IP_TIME_TO_LIVE NFT_PAYLOAD(NETWORK, 8, 1)
#define IP_SOURCE NFT_PAYLOAD(NETWORK, 12, 4)
#define IP_DESTINATION NFT_PAYLOAD(NETWORK, 16, 4)

#define ICMP_TYPE NFT_PAYLOAD(TRANSPORT, 0, 1)
#define SOURCE_PORT NFT_PAYLOAD(TRANSPORT, 0, 2)
#define DESTINATION_PORT NFT_PAYLOAD(TRANSPORT, 2, 2)
#define TCP_FLAGS NFT_PAYLOAD(TRANSPORT, 13, 1)

enum {
    LOGS_PER_SECOND = 20, /* for each sandbox, in each table */
    LOG_BURST = 50,
};
