/* The nftables rules of a namespace that is attached in place. */
#pragma once

#include "netsetup/in_place/attachment.h"
#include "netsetup/kernel/nft.h"

/* Replaces any earlier rules. Follow it with in_place_rules_add_egress_hook() for each link. */
void in_place_rules_write(struct nft_batch *nft, const struct in_place_attachment *attachment);
void in_place_rules_add_egress_hook(struct nft_batch *nft,
                                    const struct in_place_attachment *attachment,
                                    const struct link_info *link);

/* Removes the capture table. With `all`, also removes the tables that block the namespace. */
void in_place_rules_remove(struct nft_batch *nft, bool all);
