/* The nftables rules of a namespace that is attached in place. */
#pragma once

#include "netsetup/in_place/attachment.h"
#include "netsetup/kernel/nft.h"

/* Replaces any earlier ones. Then offer it each link. */
void enclosure_rules_write(struct nft *nft, const struct enclosure *enclosure);
void enclosure_rules_cover_link(struct nft *nft, const struct enclosure *enclosure,
                                const struct link_facts *link);

/* Those that capture, and with `all` also those that keep it closed. */
void enclosure_rules_remove(struct nft *nft, bool all);
