#include "lib/base/file.h"
#include "lib/formats/json.h"
#include "pkgcache/admin/task.h"
#include "pkgcache/fetch/download.h"
#include "pkgcache/fetch/failures.h"
#include "pkgcache/fetch/feeds.h"
#include "pkgcache/http/token.h"
#include "pkgcache/request/document_pins.h"
#include "pkgcache/request/request.h"
#include "pkgcache/s3/bucket.h"
#include "pkgcache/s3/uploader.h"

static void on_sandbox_removed(void *cache, struct sandbox_entry *entry)
{
    struct cache_sandbox *sandbox = CONTAINER_OF(entry, struct cache_sandbox, entry);

    requests_cancel_for(cache, sandbox);
    document_pins_clear(sandbox);
}

/* Starts loading advisories early, so that the load overlaps with the sandbox's boot. */
static void on_sandbox_updated(void *cache, struct sandbox_entry *entry,
                               int *descriptors) // NOLINT: the callback's type is fixed
{
    const struct registries *registries = entry->policy_context.registries;

    (void)descriptors;
    if (!package_effective_limits(entry->policy_context.layers).needs_advisories)
        return;
    for (size_t i = 0; i < registries->count; i++)
        if (policy_lists_registry(entry->policy_context.layers[LAYER_OWN], registries->all[i].name))
            feeds_start_loading(cache, feed_for(registries->all[i].ecosystem, SLICE("")));
}

static void forget_old_settings(struct pkgcache *cache)
{
    verdict_cache_invalidate(&cache->verdicts);
    failures_forget(cache);
    resolver_expire_answers(&cache->resolver);
    tokens_clear(&cache->tokens);
    if (cache->store.size_max != cache_config(cache)->cache_size_max &&
        !worker_is_read_only(&cache->worker)) {
        cache->store.size_max = cache_config(cache)->cache_size_max;
        store_make_room(&cache->store);
    }
}

static void on_message(void *owner, struct peer *from, struct message *message)
{
    struct pkgcache *cache = owner;

    if (from->role == ROLE_PROXYD)
        verdict_cache_handle_proxyd(&cache->verdicts, from, message);
    if (message->type == MESSAGE_ADMIN_TASK)
        admin_task_start(cache, fd_take(&message->descriptors[0]));
    else if (message->type == MESSAGE_ADVISORIES)
        feeds_handle(cache, message);
    else if (message->type == MESSAGE_SETTINGS)
        forget_old_settings(cache);
    else if (message->type == MESSAGE_INSTANCE)
        store_recount(&cache->store);
    else if (from->role == ROLE_CONTROL)
        sandbox_table_handle_message(&cache->sandboxes, message);
    else if (from->role == ROLE_DNSD)
        resolver_handle_message(&cache->resolver, message);
    else if (from->role == ROLE_PROXYD)
        requests_handle(cache, from, message);
}

static int start(struct pkgcache *cache, struct error *error)
{
    static const struct sandbox_table_callbacks callbacks = {
        sizeof(struct cache_sandbox), .update = on_sandbox_updated, .leave = on_sandbox_removed};
    static struct s3_uploader uploader;
    struct worker *worker = &cache->worker;
    int status = worker_init(worker, ROLE_PKGCACHE, on_message, cache, error);
    if (status < 0)
        return status;

    const struct config *config = cache_config(cache);
    json_object_seed(0); /* reads /dev/urandom, which the chroot will hide */
    sandbox_table_init(&cache->sandboxes, worker, &callbacks);
    resolver_init(&cache->resolver, worker);
    if (!worker_is_read_only(worker)) {
        s3_uploader_start(&uploader, cache);
        if (reservations_map(&cache->store.reservations, worker->hello.descriptors[HELLO_EXTRA]) <
            0)
            return FAIL_MEMORY(error);
    }
    verdict_cache_init(&cache->verdicts, worker, &cache->store);
    status = feeds_init(cache);
    for (enum helper_thread helper = 0; status == 0 && helper < HELPER_COUNT; helper++)
        status = offload_init(&cache->helpers[helper], worker->loop);
    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot prepare its helper threads");
    status = transfer_pool_open(cache->transfer_pool, worker->loop, config->extra_roots,
                                transfer_on_handle_done, error);
    if (status == 0)
        status = worker_confine(worker, RIGHT_WRITE_HOME | RIGHT_NETWORK | RIGHT_THREADS, error);
    if (status == 0 && worker_is_read_only(worker))
        status = store_open_to_read(&cache->store, worker->home, config->cache_size_max,
                                    worker->loop, error);
    else if (status == 0)
        status = store_open(&cache->store, worker->home, config->cache_size_max,
                            &cache->helpers[HELPER_QUICK], error);
    return status < 0 ? status
                      : first_seen_open(&cache->first_seen, worker_is_read_only(worker), error);
}

int main(void)
{
    static struct pkgcache cache;
    static struct transfer_pool transfer_pool;
    static struct s3_health s3_health;
    static struct download_queue downloads;
    struct error error;

    cache.transfer_pool = &transfer_pool;
    cache.s3_health = &s3_health;
    cache.downloads = &downloads;
    return worker_run(&cache.worker, start(&cache, &error), &error);
}
