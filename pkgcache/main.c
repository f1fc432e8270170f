#include "pkgcache/request.h"

static const struct roster_calls roster_calls = {.member_size = sizeof(struct member)};

static void on_message(void *owner, struct peer *from, struct message *message)
{
    struct pkgcache *cache = owner;

    if (from->role == ROLE_CONTROL)
        roster_handle(&cache->roster, message);
    else if (message->type == MESSAGE_PACKAGE_ASK)
        request_begin(cache, &from->channel, &message->body.ask);
}

static int start(struct pkgcache *cache, struct error *error)
{
    int status = worker_init(&cache->worker, ROLE_PKGCACHE, on_message, cache, error);
    if (status < 0)
        return status;

    roster_init(&cache->roster, &cache->worker, &roster_calls);
    return worker_confine(&cache->worker, RIGHT_WRITE_HOME, -1, error);
}

int main(void)
{
    static struct pkgcache cache;
    struct error error;

    return worker_run(&cache.worker, start(&cache, &error), &error);
}
