#include <malloc.h>

#include "lib/base/file.h"
#include "proxyd/flow.h"
#include "proxyd/package.h"

/* Buffers are freed whenever they empty, and the heap should not shrink and grow each time. */
#define HEAP_SLACK (2 * MIB)

static struct sandbox *sandbox_of(struct member *member)
{
    return CONTAINER_OF(member, struct sandbox, member);
}

static int join(void *owner, struct member *member, int *listeners)
{
    struct sandbox *sandbox = sandbox_of(member);
    struct proxy *proxy = sandbox->proxy = owner;

    sandbox->ledger = (struct ledger){.directory = proxy->worker.home, .id = member->identity.id};
    if (listeners[0] < 0)
        return -EMFILE;
    acceptor_open(&sandbox->acceptor, proxy->worker.loop, fd_take(&listeners[0]), flow_accept,
                  sandbox);
    return 0;
}

static void policy_changed(void *owner, struct member *member)
{
    (void)owner;
    flows_judge_again(sandbox_of(member));
}

static void leave(void *owner, struct member *member)
{
    struct sandbox *sandbox = sandbox_of(member);

    acceptor_close(&sandbox->acceptor);
    flows_end_all(sandbox, REASON_SANDBOX_GONE);
    ledger_close(&sandbox->ledger);
    recorder_flush_folds_of(&((struct proxy *)owner)->worker.recorder, &member->identity);
}

static const struct roster_calls roster_calls = {sizeof(struct sandbox), join, policy_changed,
                                                 leave};

static void on_message(void *owner, struct peer *from, struct message *message)
{
    struct proxy *proxy = owner;

    if (from->role == ROLE_CONTROL)
        roster_handle(&proxy->roster, message);
    else if (from->role == ROLE_DNSD)
        resolver_handle(&proxy->resolver, message);
    else if (from->role == ROLE_PKGCACHE)
        package_handle(proxy, message);
    else if (message->type == MESSAGE_STOP)
        LIST_EACH(link, &proxy->flows)
            flow_end(CONTAINER_OF(link, struct flow, in_proxy), REASON_GATEWAY_STOPPED);
}

static int start(struct proxy *proxy, struct error *error)
{
    struct worker *worker = &proxy->worker;
    int status = worker_init(worker, ROLE_PROXYD, on_message, proxy, error);
    if (status < 0)
        return status;

    mallopt(M_TRIM_THRESHOLD, HEAP_SLACK);
    mallopt(M_MMAP_THRESHOLD, HEAP_SLACK);
    roster_init(&proxy->roster, worker, &roster_calls);
    resolver_init(&proxy->resolver, worker);
    pipes_init(&proxy->pipes, PIPES_MAX / worker->settings->config.workers);
    flows_init(proxy);
    return worker_confine(worker, RIGHT_READ_HOME | RIGHT_NETWORK, -1, error);
}

int main(void)
{
    static struct proxy proxy;
    struct error error;

    return worker_run(&proxy.worker, start(&proxy, &error), &error);
}
