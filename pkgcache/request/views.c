/*
 * Gets the view of an index that a sandbox's policy allows. A view's key is a hash of all its
 * inputs, so each view is rendered once and is then an ordinary file in the store.
 */
#include "pkgcache/fetch/feeds.h"
#include "pkgcache/request/request.h"

#define LISTS_MAX (2 * MIB)

enum {
    AVAILABLE_MAX = LISTS_MAX / sizeof(uint64_t),
    DATES_MAX = 16, /* how many of the latest versions are dated for one index */
};

/* A view, with references to the policies and advisories that the helper thread reads. */
struct owned_view {
    struct index_view view;
    struct sandbox_table *sandboxes;
    struct shared_policy *policies[LAYER_COUNT];
    struct advisory_table *advisories;
};

/* All that a view depends on, other than its index. */
struct view_inputs {
    const struct view_format *format;
    struct slice detail, withheld;
    struct package_eval_context evaluation;
    struct advisory_table *advisories;
    struct buffer claims, available;
    size_t prefix_size;
};

static void release_inputs(struct view_inputs *inputs)
{
    buffer_free(&inputs->claims);
    buffer_free(&inputs->available);
}

static void note_available(void *context, const struct store_row *row)
{
    struct view_inputs *inputs = context;
    char key[PACKAGE_PATH_MAX];

    if (url_decode(slice_of(row->key + inputs->prefix_size), key, sizeof(key)) == 0) {
        /* Cut at the slash, because an item may be a directory of files, as a Maven version is. */
        const uint64_t hash = view_hash_key((struct slice){key, strcspn(key, "/")});
        buffer_add(&inputs->available, SLICE_OF_OBJECT(hash));
    }
}

static int gather_inputs(const struct request_run *run, const struct package_index *index,
                         struct view_inputs *inputs)
{
    const struct registries *registries = &cache_config(run->request->cache)->registries;
    const unsigned feed = feed_for(run->registry->ecosystem, SLICE(""));
    int status = request_build_evaluation(run, feed, &inputs->evaluation);

    if (request_limits(run)->needs_advisories)
        inputs->advisories = feeds_find(run->request->cache, feed, &(uint64_t){0});
    /*
     * The index of a single package already comes from the owning registry, so it needs no claims.
     */
    for (size_t i = 0; i < registries->count && index->name.size == 0; i++)
        if (&registries->all[i] != run->registry &&
            registries->all[i].ecosystem == run->registry->ecosystem)
            buffer_add_text(&inputs->claims, registries->all[i].claims);
    inputs->prefix_size = strlen(index->files.key);
    if (request_limits(run)->offline)
        store_list_below(run->store, ENTRY_PACKAGE, index->files.key, AVAILABLE_MAX, note_available,
                         inputs);
    return status;
}

static void describe_rules(const struct view_inputs *inputs, struct buffer *out)
{
    const struct package_eval_context *evaluation = &inputs->evaluation;

    for (enum layer layer = 0; layer < LAYER_COUNT; layer++) {
        const struct policy *policy = evaluation->layers[layer];
        if (!policy || !policy->packages.has_rules)
            continue;
        buffer_add(out, SLICE_OF_OBJECT(policy->packages.digest));
        buffer_add_integer(out, layer == LAYER_OWN && policy->observes, 1);
        buffer_add_integer(out,
                           evaluation->now_us <
                               evaluation->advisories_us + policy->packages.advisory_age_ms * 1000,
                           1);
    }
    if (inputs->advisories)
        buffer_add(out, SLICE_OF_OBJECT(inputs->advisories->object.digest));
}

static int make_view_key(const struct request_run *run, const struct package_index *index,
                         const struct view_inputs *inputs, struct cache_location *name)
{
    CLEANUP(buffer_free) struct buffer all = BUFFER_UP_TO(4 * LISTS_MAX);
    const struct registry *registry = run->registry;
    const struct slice texts[] = {
        slice_of(run->base),
        index->document.metadata.location,
        inputs->detail,
        inputs->withheld,
        buffer_slice(&inputs->claims),
        buffer_slice(&inputs->available),
        SLICE_OF_OBJECT(index->catalog.digest),
        SLICE_OF_OBJECT(index->document.object.digest),
    };

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        buffer_add_prefixed(&all, texts[i], 4);
    for (size_t i = 0; i < registry->host_count; i++)
        buffer_add_prefixed(&all, hostname_slice(&registry->hosts[i]), 1);
    describe_rules(inputs, &all);

    const struct digest digest = digest_of(buffer_slice(&all));
    TEXT_FORMAT(name->key, "%s-" DERIVED_FORMAT " %s", inputs->format->name,
                digest_format(&digest).text);
    return all.failed || inputs->claims.failed || inputs->available.failed
               ? request_refuse(run, REASON_BUSY, NULL)
               : 0;
}

static void release_view(struct transform *transform)
{
    struct owned_view *owned = CONTAINER_OF(transform, struct owned_view, view.transform);

    view_free(&owned->view);
    sandbox_table_release_policies(owned->sandboxes, owned->policies);
    advisory_table_release(&owned->advisories);
}

static struct transform *prepare_transform(const struct request_run *run,
                                           const struct package_index *index,
                                           const struct view_inputs *inputs)
{
    struct owned_view *owned = malloc(sizeof(*owned));
    if (!owned)
        return NULL;

    struct index_view *view = &owned->view;
    struct transform *transform = &view->transform;
    view_init(view, inputs->format->render);
    transform->release = release_view;
    transform->ecosystem = run->registry->ecosystem;
    transform->source.is_mapped = view->catalog.is_mapped = true;
    owned->sandboxes = &run->request->cache->sandboxes;
    sandbox_table_retain_policies(&run->request->sandbox->entry, owned->policies);
    if ((owned->advisories = inputs->advisories))
        owned->advisories->users++;
    TEXT_COPY(transform->name, index->name);
    TEXT_COPY(view->location, index->document.metadata.location);
    TEXT_COPY(view->base, slice_of(run->base));
    TEXT_COPY(view->detail, inputs->detail);
    view->is_mirror = slice_starts_with(slice_of(run->base), "http://" NAME_OF_GATEWAY "/");
    view->registry = *run->registry;
    view->evaluation = inputs->evaluation;
    view->limits = *request_limits(run);
    buffer_add(&view->claims, buffer_slice(&inputs->claims));
    buffer_add(&view->available, buffer_slice(&inputs->available));
    buffer_add(&view->withheld, inputs->withheld);
    if (!view->claims.failed && !view->available.failed && !view->withheld.failed &&
        request_map(run, &index->document.object, &transform->source.bytes) == 0 &&
        request_map(run, &index->catalog, &view->catalog.bytes) == 0)
        return transform;
    transform_free(transform);
    return NULL;
}

/* Records which versions the view hides, so that a user can find out why one is missing. */
static void record_filtering(const struct request_run *run, const struct package_index *index,
                             struct slice note)
{
    const struct fetch_context *fetch_context = &run->request->fetch_context;
    const struct purl purl = purl_for(run->registry->ecosystem, index->name, SLICE(""));
    char storage[PURL_MAX];
    struct buffer text = BUFFER_IN(storage);
    struct record record;
    struct slice code;

    if (!slice_cut(note, ' ', &code, &note))
        return;
    if (index->name.size > 0)
        purl_format(&purl, &text);
    record_begin(&record, RECORD_HTTP, &fetch_context->identity);
    record_add_text(&record, FIELD_EVENT, "filter");
    record_add_reason(&record, reason_find(code));
    record_add_slice(&record, FIELD_PURL, buffer_slice(&text));
    record_add_text(&record, FIELD_REGISTRY, fetch_context->registry);
    record_add_slice(&record, FIELD_DETAIL, note);
    recorder_coalesce(&run->request->cache->worker.recorder, &record);
}

int request_need_view(const struct request_run *run, const struct package_index *index,
                      const struct view_format *format, struct slice detail, struct slice withheld,
                      struct store_object *view)
{
    CLEANUP(release_inputs)
    struct view_inputs inputs = {format, detail, withheld, .claims = BUFFER_UP_TO(LISTS_MAX),
                                 .available = BUFFER_UP_TO(LISTS_MAX)};
    struct cache_location name;
    int status = gather_inputs(run, index, &inputs);

    if (status == 0)
        status = make_view_key(run, index, &inputs, &name);
    if (status < 0)
        return status;

    const struct store_entry *entry = store_find(run->store, name.key);
    struct job_spec spec = {ENTRY_DERIVED, name.key, .url = ""};
    if (!entry || inputs.evaluation.now_us >= entry->expires_us) {
        if (!(spec.transform = prepare_transform(run, index, &inputs)))
            return request_refuse(run, REASON_CACHE_FAILED, "cannot read the index");
        /*
         * If the new view has already expired again, use it anyway: it is newer than the request.
         */
        status = (entry ? request_run_job : request_await_missing)(run, &spec, AWAITING_DEPENDENCY);
    }
    if (status < 0 || !entry)
        return status;
    *view = entry->object;
    record_filtering(run, index, entry->metadata);
    return 0;
}

/* Returns 1 if the rules allow the version, 0 if not, or -EAGAIN. One with no date is allowed. */
static int is_old_enough(const struct request_run *run, version_dater *date, const void *context,
                         struct package package)
{
    const int status = date(run, context, &package);

    if (status < 0)
        return status == -EAGAIN ? status : true;
    return request_permits(run, &package);
}

int request_need_dated_view(const struct request_run *run, const struct package_index *index,
                            const struct view_format *format, version_dater *date,
                            const void *context, struct store_object *view)
{
    char storage[DATES_MAX * (PACKAGE_VERSION_MAX + 2)];
    struct buffer too_young = BUFFER_IN(storage);
    struct catalog_item latest[DATES_MAX], item;
    int old_enough = request_limits(run)->min_age_ms == 0;
    size_t count = 0;

    for (struct slice rest = keyed_records(index->mapping);
         !old_enough && catalog_next(&rest, &item);)
        latest[count++ % DATES_MAX] = item;
    for (size_t i = 0; old_enough == 0 && i < MIN(count, DATES_MAX); i++) {
        const struct package *package = &latest[(count - 1 - i) % DATES_MAX].package;
        if ((old_enough = is_old_enough(run, date, context, *package)) == 0)
            buffer_format(&too_young, " %.*s ", SLICE_ARGS(package->version));
    }
    return old_enough < 0
               ? old_enough
               : request_need_view(run, index, format, SLICE(""), buffer_slice(&too_young), view);
}

int request_serve_view(const struct request_run *run, struct package_index *index,
                       const struct view_format *format)
{
    struct store_object view;
    int status = index_open(index, run, FRESHNESS_UNEXPIRED);

    if (status == 0)
        status = request_need_view(run, index, format, SLICE(""), SLICE(""), &view);
    return status < 0 ? status : request_serve_object(run, &view, format->type);
}
