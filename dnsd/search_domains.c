#include "dnsd/search_domains.h"

#include "lib/base/text.h"

/* Each layer is asked by itself, since the sandbox's own need not allow the longer name. */
static bool is_denied_by_rule(const struct eval_context *context, const struct hostname *name)
{
    for (enum layer layer = 0; layer < LAYER_COUNT; layer++) {
        struct eval_context alone = *context;
        enum address_use use;
        memset(alone.layers, 0, sizeof(alone.layers));
        alone.layers[LAYER_OWN] = context->layers[layer];
        if (context->layers[layer] &&
            decide_lookup(&alone, name, &use).reason == REASON_DENIED_BY_RULE)
            return true;
    }
    return false;
}

uint32_t search_domains_for(const struct dns_guest *guest, const struct hostname *name,
                            const struct decision *decision)
{
    const struct dns_search *search = &guest->dnsd->worker.settings->config.dns.search;
    char text[2 * HOSTNAME_LENGTH_MAX + 2];
    struct hostname longer;
    uint32_t domains = 0;

    if (config_is_cluster_name(&guest->dnsd->worker.settings->config, name))
        return 0;
    for (uint32_t i = 0; i < search->count && !decision->by_wildcard; i++) {
        TEXT_FORMAT(text, "%s.%s", name->text, search->domains[i].text);
        if (hostname_parse(slice_of(text), &longer) == 0 &&
            !is_denied_by_rule(&guest->entry.policy_context, &longer))
            domains |= 1U << i;
    }
    return domains;
}
