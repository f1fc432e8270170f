#include "control/resources/addresses.h"

#include "control/db/sandboxes.h"

/* A tap's guest may have a fixed address, which can be any that the yard is able to route. */
static bool suits_tap(const struct config *config, uint32_t ipv4)
{
    static const struct address_filter fixed_ranges_only;
    const struct address address = address_from_ipv4(ipv4);

    return ipv4 != config_gateway_address(config) && ipv4 < IPV4(224, 0, 0, 0) &&
           !ipv4_range_contains(config->stand_ins, ipv4) &&
           (address_filter_classify(&fixed_ranges_only, &address) != ADDRESS_SPECIAL ||
            ipv4 >> 16 == IPV4(169, 254, 0, 0) >> 16);
}

int addresses_assign(struct sandbox_registry *registry, struct link_message *link,
                     struct error *error)
{
    const struct config *config = control_config(registry->process);
    /* Guests get the whole range except its two ends and the gateway's address. */
    const uint32_t first = config_gateway_address(config) + 1;
    const uint32_t last = config->guests.first + config->guests.size - 2;

    if (link->address == 0)
        link->address = db_address_choose(registry->db, first, last);
    if (link->address == 0)
        return FAIL(error, -EDQUOT, "every address in network.guest_range is in use");
    if ((link->address < first || link->address > last) &&
        !(link->kind == LINK_TAP && suits_tap(config, link->address)))
        return FAIL(error, -EINVAL, "the address must be from %s to %s", ipv4_format(first).text,
                    ipv4_format(last).text);
    if (db_address_is_taken(registry->db, link->address))
        return FAIL(error, -EADDRINUSE, "another sandbox has the address %s",
                    ipv4_format(link->address).text);
    return 0;
}
