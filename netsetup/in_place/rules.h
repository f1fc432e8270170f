/* The nftables rules of a namespace that is attached in place. */
#pragma once

#include "netsetup/in_place/attachment.h"
#include "netsetup/kernel/nft.h"

/* Replaces any earlier ones. Then offer it each link. */
void in_place_rules_write(struct nft_batch *nft, const struct in_place_attachment *attachment);
void in_place_rules_add_egress_hook(struct nft_batch *nft,
                                    const struct in_place_attachment *attachment,
                                    const struct link_info *link);

/* Those that capture, and with `all` also those that keep it closed. */
void in_place_rules_remove(struct nft_batch *nft, bool all);
