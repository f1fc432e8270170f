#include "pkgcache/pins.h"
#include "pkgcache/request.h"
#include "pkgcache/transfer.h"

static void on_leave(void *cache, struct member *member)
{
    struct customer *customer = CONTAINER_OF(member, struct customer, member);

    requests_cancel_for(cache, customer);
    pins_clear(customer);
}

static void on_message(void *owner, struct peer *from, struct message *message)
{
    struct pkgcache *cache = owner;

    if (from->role == ROLE_CONTROL)
        roster_handle(&cache->roster, message);
    else if (from->role == ROLE_DNSD)
        resolver_handle(&cache->resolver, message);
    else if (from->role == ROLE_PROXYD)
        requests_handle(cache, from, message);
}

static int start(struct pkgcache *cache, struct error *error)
{
    static const struct roster_calls calls = {sizeof(struct customer), .leave = on_leave};
    struct worker *worker = &cache->worker;
    int status = worker_init(worker, ROLE_PKGCACHE, on_message, cache, error);
    if (status < 0)
        return status;

    const struct config *config = &worker->settings->config;
    roster_init(&cache->roster, worker, &calls);
    resolver_init(&cache->resolver, worker);
    status = offload_init(&cache->offload, worker->loop);
    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot prepare a helper thread");
    status =
        client_open(&cache->client, worker->loop, config->extra_roots, transfer_note_done, error);
    if (status == 0)
        status = worker_confine(worker, RIGHT_WRITE_HOME | RIGHT_NETWORK | RIGHT_THREADS, error);
    return status < 0 ? status
                      : store_open(&cache->store, worker->home, config->cache_size_max,
                                   &cache->offload, error);
}

int main(void)
{
    static struct pkgcache cache;
    struct error error;

    return worker_run(&cache.worker, start(&cache, &error), &error);
}
