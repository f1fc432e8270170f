/*
 * Gets the view of an index that a sandbox's policy allows. A view's key is a hash of all its
 * inputs, so each view is rendered once and is then an ordinary file in the store.
 */
#include "pkgcache/fetch/feeds.h"
#include "pkgcache/request/request.h"

#define LISTS_MAX (2 * MIB)

enum {
    AVAILABLE_MAX = LISTS_MAX / sizeof(uint64_t)
};

/* A view, with references to the policies and advisories that the helper thread reads. */
struct held_view {
    struct view view;
    struct roster *roster;
    struct shared_policy *policies[LAYER_COUNT];
    struct advisory_table *advisories;
};

/* All that a view depends on, other than its index. */
struct conditions {
    const struct view_format *format;
    struct slice detail, withheld;
    struct package_judge judge;
    struct advisory_table *advisories;
    struct buffer claims, available;
    size_t prefix_size;
};

static void release_conditions(struct conditions *conditions)
{
    buffer_free(&conditions->claims);
    buffer_free(&conditions->available);
}

static void note_available(void *context, const struct row *row)
{
    struct conditions *conditions = context;
    char key[PACKAGE_PATH_MAX];

    if (url_decode(slice_of(row->key + conditions->prefix_size), key, sizeof(key)) == 0) {
        /* Cut at the slash, because an item may be a directory of files, as a Maven version is. */
        const uint64_t hash = view_hash_key((struct slice){key, strcspn(key, "/")});
        buffer_add(&conditions->available, SLICE_OF_OBJECT(hash));
    }
}

static int gather(const struct wanted *wanted, const struct index *index,
                  struct conditions *conditions)
{
    const struct registries *registries = &cache_config(wanted->request->cache)->registries;
    const unsigned feed = feed_for(wanted->registry->ecosystem, SLICE(""));
    int status = request_convene(wanted, feed, &conditions->judge);

    if (request_demands(wanted)->needs_advisories)
        conditions->advisories = feeds_find(wanted->request->cache, feed, &(uint64_t){0});
    /*
     * The index of a single package already comes from the owning registry, so it needs no claims.
     */
    for (size_t i = 0; i < registries->count && index->name.size == 0; i++)
        if (&registries->all[i] != wanted->registry &&
            registries->all[i].ecosystem == wanted->registry->ecosystem)
            buffer_add_text(&conditions->claims, registries->all[i].claims);
    conditions->prefix_size = strlen(index->files.key);
    if (request_demands(wanted)->offline)
        store_list_below(wanted->store, ENTRY_PACKAGE, index->files.key, AVAILABLE_MAX,
                         note_available, conditions);
    return status;
}

static void describe_rules(const struct conditions *conditions, struct buffer *out)
{
    const struct package_judge *judge = &conditions->judge;

    for (enum layer layer = 0; layer < LAYER_COUNT; layer++) {
        const struct policy *policy = judge->layers[layer];
        if (!policy || !policy->packages.has_rules)
            continue;
        buffer_add(out, SLICE_OF_OBJECT(policy->packages.digest));
        buffer_add_integer(out, layer == LAYER_OWN && policy->observes, 1);
        buffer_add_integer(
            out, judge->now_us < judge->advisories_us + policy->packages.advisory_age_ms * 1000, 1);
    }
    if (conditions->advisories)
        buffer_add(out, SLICE_OF_OBJECT(conditions->advisories->object.digest));
}

static int name_view(const struct wanted *wanted, const struct index *index,
                     const struct conditions *conditions, struct location *name)
{
    CLEANUP(buffer_free) struct buffer all = BUFFER_UP_TO(4 * LISTS_MAX);
    const struct registry *registry = wanted->registry;
    const struct slice texts[] = {
        slice_of(wanted->base),
        index->document.facts.location,
        conditions->detail,
        conditions->withheld,
        buffer_slice(&conditions->claims),
        buffer_slice(&conditions->available),
        SLICE_OF_OBJECT(index->catalog.digest),
        SLICE_OF_OBJECT(index->document.object.digest),
    };

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        buffer_add_prefixed(&all, texts[i], 4);
    for (size_t i = 0; i < registry->host_count; i++)
        buffer_add_prefixed(&all, name_slice(&registry->hosts[i]), 1);
    describe_rules(conditions, &all);

    const struct digest digest = digest_of(buffer_slice(&all));
    TEXT_FORMAT(name->key, "%s-" DERIVED_FORMAT " %s", conditions->format->name,
                digest_format(&digest).text);
    return all.failed || conditions->claims.failed || conditions->available.failed
               ? request_refuse(wanted, REASON_BUSY, NULL)
               : 0;
}

static void release_view(struct derivation *derivation)
{
    struct held_view *held = CONTAINER_OF(derivation, struct held_view, view.derivation);

    view_free(&held->view);
    roster_release_layers(held->roster, held->policies);
    advisory_table_release(&held->advisories);
}

static struct derivation *prepare(const struct wanted *wanted, const struct index *index,
                                  const struct conditions *conditions)
{
    struct held_view *held = malloc(sizeof(*held));
    if (!held)
        return NULL;

    struct view *view = &held->view;
    struct derivation *derivation = &view->derivation;
    view_init(view, conditions->format->render);
    derivation->release = release_view;
    derivation->ecosystem = wanted->registry->ecosystem;
    derivation->source.is_mapped = view->catalog.is_mapped = true;
    held->roster = &wanted->request->cache->roster;
    roster_share_layers(&wanted->request->customer->member, held->policies);
    if ((held->advisories = conditions->advisories))
        held->advisories->users++;
    TEXT_COPY(derivation->name, index->name);
    TEXT_COPY(view->location, index->document.facts.location);
    TEXT_COPY(view->base, slice_of(wanted->base));
    TEXT_COPY(view->detail, conditions->detail);
    view->is_mirror = slice_starts_with(slice_of(wanted->base), "http://" NAME_OF_GATEWAY "/");
    view->registry = *wanted->registry;
    view->judge = conditions->judge;
    view->demands = *request_demands(wanted);
    buffer_add(&view->claims, buffer_slice(&conditions->claims));
    buffer_add(&view->available, buffer_slice(&conditions->available));
    buffer_add(&view->withheld, conditions->withheld);
    if (!view->claims.failed && !view->available.failed && !view->withheld.failed &&
        request_map(wanted, &index->document.object, &derivation->source.whole) == 0 &&
        request_map(wanted, &index->catalog, &view->catalog.whole) == 0)
        return derivation;
    derivation_free(derivation);
    return NULL;
}

/* Records which versions the view hides, so that a user can find out why one is missing. */
static void record_filtering(const struct wanted *wanted, const struct index *index,
                             struct slice note)
{
    const struct errand *errand = &wanted->request->errand;
    const struct purl purl = purl_for(wanted->registry->ecosystem, index->name, SLICE(""));
    char storage[PURL_MAX];
    struct buffer text = BUFFER_IN(storage);
    struct record record;
    struct slice code;

    if (!slice_cut(note, ' ', &code, &note))
        return;
    if (index->name.size > 0)
        purl_format(&purl, &text);
    record_begin(&record, RECORD_HTTP, &errand->identity);
    record_add_text(&record, FIELD_EVENT, "filter");
    record_add_reason(&record, reason_find(code));
    record_add_slice(&record, FIELD_PURL, buffer_slice(&text));
    record_add_text(&record, FIELD_REGISTRY, errand->registry);
    record_add_slice(&record, FIELD_DETAIL, note);
    recorder_fold(&wanted->request->cache->worker.recorder, &record);
}

int request_need_view(const struct wanted *wanted, const struct index *index,
                      const struct view_format *format, struct slice detail, struct slice withheld,
                      struct object *view)
{
    CLEANUP(release_conditions)
    struct conditions conditions = {format, detail, withheld, .claims = BUFFER_UP_TO(LISTS_MAX),
                                    .available = BUFFER_UP_TO(LISTS_MAX)};
    struct location name;
    int status = gather(wanted, index, &conditions);

    if (status == 0)
        status = name_view(wanted, index, &conditions, &name);
    if (status < 0)
        return status;

    const struct entry *entry = store_find(wanted->store, name.key);
    struct order order = {ENTRY_DERIVED, name.key, .url = ""};
    if (!entry || conditions.judge.now_us >= entry->expires_us) {
        if (!(order.derivation = prepare(wanted, index, &conditions)))
            return request_refuse(wanted, REASON_CACHE_FAILED, "cannot read the index");
        /*
         * If the new view has already expired again, use it anyway: it is newer than the request.
         */
        status = (entry ? request_fulfil : request_await)(wanted, &order, AWAITING_PART);
    }
    if (status < 0 || !entry)
        return status;
    *view = entry->object;
    record_filtering(wanted, index, entry->facts);
    return 0;
}

int request_serve_view(const struct wanted *wanted, struct index *index,
                       const struct view_format *format)
{
    struct object view;
    int status = index_open(index, wanted, FRESH_ENOUGH);

    if (status == 0)
        status = request_need_view(wanted, index, format, SLICE(""), SLICE(""), &view);
    return status < 0 ? status : request_serve_object(wanted, &view, format->type);
}
