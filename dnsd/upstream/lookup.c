#include "dnsd/upstream/lookup.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"

enum {
    SEARCH_MS = 4000 /* no further name is tried after this long, since the client has given up */
};

struct name_lookup {
    struct lookup_service *service;
    struct hostname name;
    uint16_t type;
    uint32_t search_domains;
    upstream_handler *handler;
    void *owner;
    uint64_t deadline_ms;
    size_t step, plain_step;     /* the name is tried as it is either first or last */
    struct dns_answer *negative; /* the most telling empty answer so far */
    bool has_failed;
};

static struct upstream_resolvers *find_resolvers(struct lookup_service *service,
                                                 const struct hostname *name)
{
    struct upstream_resolvers *found = &service->general;
    size_t longest = 0;

    if (service->cluster->dns.count > 0 &&
        hostname_is_within(name, service->cluster->domain.text)) {
        found = &service->in_cluster;
        longest = service->cluster->domain.length;
    }
    for (uint32_t i = 0; i < service->settings->zone_count; i++) {
        const struct hostname *domain = &service->settings->zones[i].domain;
        if (domain->length > longest && hostname_is_within(name, domain->text)) {
            found = &service->by_zone[i];
            longest = domain->length;
        }
    }
    return found;
}

/* Fails if the step's domain may not be tried, or the name would be too long. */
static int make_name(const struct name_lookup *lookup, struct hostname *name)
{
    const struct dns_search *search = &lookup->service->settings->search;
    char text[2 * HOSTNAME_LENGTH_MAX + 2];

    if (lookup->step == lookup->plain_step) {
        *name = lookup->name;
        return 0;
    }

    const size_t domain = lookup->step - (lookup->plain_step == 0);
    if (!(lookup->search_domains >> domain & 1))
        return -EPERM;
    TEXT_FORMAT(text, "%s.%s", lookup->name.text, search->domains[domain].text);
    return hostname_parse(slice_of(text), name);
}

static void on_answer(void *owner, struct dns_answer *answer);

/* Sends the query of the current step, or of the next that has a name. */
static int send_query(struct name_lookup *lookup)
{
    struct hostname name;

    for (; lookup->step <= lookup->service->settings->search.count; lookup->step++)
        if (make_name(lookup, &name) == 0)
            return upstreams_query(find_resolvers(lookup->service, &name), &name, lookup->type,
                                   on_answer, lookup);
    return -ENOENT;
}

static void finish(struct name_lookup *lookup, struct dns_answer *answer)
{
    if (answer != lookup->negative)
        free(lookup->negative);
    lookup->handler(lookup->owner, answer);
    free(lookup);
}

/*
 * A name that exists as it is, but has no record of this type, ends the search. Otherwise every
 * IPv4-only name would be looked for under each domain, and could get another host's IPv6 address.
 */
static void on_answer(void *owner, struct dns_answer *answer)
{
    struct name_lookup *lookup = owner;
    const bool exists = answer && answer->code == DNS_NOERROR;

    if (answer)
        answer->is_by_search = lookup->step != lookup->plain_step;
    if (exists && (answer->size > 0 || lookup->step == lookup->plain_step)) {
        finish(lookup, answer);
        return;
    }
    lookup->has_failed |= !answer;
    if (exists || !lookup->negative) {
        free(lookup->negative);
        lookup->negative = answer;
    } else {
        free(answer);
    }
    lookup->step++;

    const bool is_last = lookup->step > lookup->service->settings->search.count;
    const int status =
        is_last || clock_now_ms() < lookup->deadline_ms ? send_query(lookup) : -ETIMEDOUT;
    if (status == 0)
        return;

    /* NXDOMAIN is certain only if every name was answered. */
    const bool is_certain = status == -ENOENT && !lookup->has_failed;
    finish(lookup, is_certain || (lookup->negative && lookup->negative->code == DNS_NOERROR)
                       ? lookup->negative
                       : NULL);
}

int lookup_start(struct lookup_service *service, struct lookup_question question,
                 upstream_handler *handler, void *owner)
{
    const struct hostname *name = question.name;
    const struct dns_search *search = &service->settings->search;
    struct name_lookup *lookup = malloc(sizeof(*lookup));
    size_t dots = 0;

    if (!lookup)
        return -ENOMEM;
    for (size_t i = 0; i < name->length; i++)
        dots += name->text[i] == '.';
    *lookup = (struct name_lookup){
        .service = service,
        .name = *name,
        .type = question.type,
        .search_domains = question.search_domains,
        .handler = handler,
        .owner = owner,
        .deadline_ms = clock_now_ms() + SEARCH_MS,
        .plain_step = dots >= search->ndots ? 0 : search->count,
    };

    const int status = send_query(lookup);
    if (status < 0)
        free(lookup);
    return status;
}

void lookup_service_init(struct lookup_service *service, struct event_base *loop,
                         const struct dns_settings *settings,
                         const struct cluster_settings *cluster)
{
    service->settings = settings;
    service->cluster = cluster;
    service->in_cluster = (struct upstream_resolvers){loop, .list = &cluster->dns};
    service->general = (struct upstream_resolvers){loop, .list = &settings->upstreams};
    for (uint32_t i = 0; i < DNS_ZONES_MAX; i++) /* a reload may add zones */
        service->by_zone[i] =
            (struct upstream_resolvers){loop, .list = &settings->zones[i].upstreams};
}
