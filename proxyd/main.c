#include <malloc.h>

#include "lib/base/file.h"
#include "lib/base/json.h"
#include "lib/tls/roots.h"
#include "proxyd/core/approval.h"
#include "proxyd/udp/udp_flow.h"
#include "proxyd/listen/proxy_listener.h"
#include "proxyd/packages/download.h"

/* Buffers are freed whenever they empty, and the heap should not shrink and grow each time. */
#define HEAP_SLACK (2 * MIB)
#define WINDOW_BUDGET (64 * MIB)

static struct sandbox *sandbox_of(struct member *member)
{
    return CONTAINER_OF(member, struct sandbox, member);
}

static int join(void *owner, struct member *member, int *descriptors)
{
    struct sandbox *sandbox = sandbox_of(member);
    struct proxy *proxy = sandbox->proxy = owner;

    list_append(&proxy->sandboxes, &sandbox->in_proxy);
    sandbox->ledger = (struct ledger){.directory = proxy->worker.home, .id = member->identity.id};
    meter_init(&sandbox->meter, proxy->worker.loop, &member->tally.file->uploaded,
               &member->tally.file->downloaded);
    sandbox->upload_seen = member->tally.file->uploaded;
    sandbox->window_budget = WINDOW_BUDGET;
    sandbox->sockets = (struct socket_budget){.connection_count = &sandbox->flow_count,
                                              .draining_total = &proxy->draining_count};
    if (link_is_advisory(member->entrance.kind))
        return 0;
    if (descriptors[LINK_TCP] < 0)
        return -EMFILE;
    acceptor_open(&sandbox->acceptor, proxy->worker.loop, fd_take(&descriptors[LINK_TCP]),
                  flow_accept, sandbox);
    watch_charge_to(&sandbox->acceptor.watch, (share_account)member->handle.slot);
    return 0;
}

/* To go on without them would send placeholders upstream, and let echoed secrets through. */
static void make_placeholders(struct sandbox *sandbox)
{
    const struct policy *policy = sandbox->member.judge.layers[LAYER_OWN];

    free(sandbox->placeholders);
    sandbox->placeholders =
        policy->secret_count ? calloc(policy->secret_count, sizeof(*sandbox->placeholders)) : NULL;
    for (uint32_t i = 0; i < policy->secret_count; i++) {
        INVARIANT(sandbox->placeholders);
        sandbox->placeholders[i] = placeholder_for(
            &sandbox->member.entrance.token, policy_strings(policy) + policy->secrets[i].variable);
    }
}

static void update(void *owner, struct member *member, int *descriptors)
{
    struct sandbox *sandbox = sandbox_of(member);
    struct meter *meter = &sandbox->meter;

    (void)owner;
    meter->up.limit = judge_limit(&member->judge, LIMIT_UPLOAD, UNLIMITED);
    meter->down.limit = judge_limit(&member->judge, LIMIT_DOWNLOAD, UNLIMITED);
    meter->up.rate = meter->down.rate = judge_limit(&member->judge, LIMIT_BANDWIDTH, 0);
    sandbox->udp_judge = member->judge;
    sandbox->udp_judge.udp = true;
    make_placeholders(sandbox);
    flows_judge_again(sandbox);
    approvals_judge_again(sandbox);
    datagrams_close(sandbox);
    datagrams_open(sandbox, descriptors + LINK_RELAYS);
}

static void leave(void *owner, struct member *member)
{
    struct sandbox *sandbox = sandbox_of(member);
    struct proxy *proxy = owner;

    list_remove(&sandbox->in_proxy);
    acceptor_close(&sandbox->acceptor);
    flows_end_all(sandbox, REASON_SANDBOX_GONE);
    socket_budget_reset_draining(&sandbox->sockets);
    approvals_judge_again(sandbox);
    datagrams_close(sandbox);
    vault_clear(&proxy->vault, &member->handle);
    leaves_forget(&proxy->leaves, &member->handle);
    free(sandbox->placeholders);
    meter_stop(&sandbox->meter);
    ledger_close(&sandbox->ledger);
    recorder_flush_folds_of(&proxy->worker.recorder, &member->identity);
}

static const struct roster_calls roster_calls = {sizeof(struct sandbox), join, update, leave};

/* What a keyd that has gone gave out goes with it, so that one process knows the truth. */
static void handle_keyd(struct proxy *proxy, const struct message *message)
{
    if (message->type == MESSAGE_SECRET)
        ignore_result(vault_take(&proxy->vault, &message->body.secret));
    if (message->type == MESSAGE_CLOSED)
        vault_clear(&proxy->vault, NULL);
    leaves_handle(&proxy->leaves, message);
}

static void on_message(void *owner, struct peer *from, struct message *message)
{
    struct proxy *proxy = owner;

    /* Until it knows every sandbox, it would turn good callers away. */
    if (message->type == MESSAGE_ROSTER_END && proxy->unopened_door >= 0)
        doorman_open(proxy, fd_take(&proxy->unopened_door));
    if (message->type == MESSAGE_APPROVAL_ANSWER ||
        (message->type == MESSAGE_OPENED && from->role == ROLE_CONTROL))
        approvals_handle(proxy, message);
    if (from->role == ROLE_CONTROL)
        roster_handle(&proxy->roster, message);
    else if (from->role == ROLE_DNSD)
        resolver_handle(&proxy->resolver, message);
    else if (from->role == ROLE_KEYD)
        handle_keyd(proxy, message);
    else if (from->role == ROLE_PKGCACHE)
        package_handle(proxy, message);
    else if (message->type == MESSAGE_SETTINGS)
        LIST_EACH(link, &proxy->sandboxes)
            flows_judge_again(CONTAINER_OF(link, struct sandbox, in_proxy));
    else if (message->type == MESSAGE_STOP)
        LIST_EACH(link, &proxy->sandboxes)
            flows_end_all(CONTAINER_OF(link, struct sandbox, in_proxy), REASON_GATEWAY_STOPPED);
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
    precedents_init(&proxy->precedents, worker, proxy->descriptor_limit);
    proxy->unopened_door = fd_take(&worker->hello.descriptors[HELLO_LISTEN_TCP]);
    proxy->leaves.worker = worker;
    /* These three read files, while those are in reach. */
    json_object_seed(0);
    OPENSSL_init_ssl(OPENSSL_INIT_LOAD_CONFIG, NULL);
    if ((status = offload_init(&proxy->disk_reader, worker->loop)) < 0)
        return FAIL_CAUSE(error, status, "cannot prepare a helper thread");
    confine_to_ram();
    status = roots_read(worker->settings->config.extra_roots, &proxy->verifier.roots, error);
    return status < 0
               ? status
               : worker_confine(worker, RIGHT_READ_HOME | RIGHT_NETWORK | RIGHT_THREADS, error);
}

int main(void)
{
    static struct proxy proxy;
    struct error error;

    return worker_run(&proxy.worker, start(&proxy, &error), &error);
}
