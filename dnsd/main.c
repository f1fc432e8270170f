#include <fcntl.h>

#include "dnsd/drops.h"
#include "dnsd/search_attempts.h"
#include "dnsd/tcp.h"
#include "dnsd/udp.h"
#include "dnsd/worker_query.h"
#include "lib/base/file.h"
#include "lib/base/log.h"

#define HOSTS_FILE_MAX (32 * MIB)

static void want_input(struct watch *watch, bool is_wanted)
{
    if (watch_is_open(watch))
        watch_want(watch, is_wanted ? WATCH_READ : 0);
}

static void follow_instance_for(struct dns_guest *guest)
{
    const struct worker *worker = &guest->dnsd->worker;

    guest->address_map.has_other_writers = worker->instance.others != 0;
    want_input(&guest->udp, worker_is_accepting(worker));
    want_input(&guest->nflog, worker_is_accepting(worker));
    acceptor_set_active(&guest->tcp, worker_is_accepting(worker));
}

/* Until the sandbox table is complete, dnsd cannot tell which sandbox sent a packet. */
static void follow_instance(struct dnsd *dnsd)
{
    const bool is_accepting = dnsd->knows_every_sandbox && worker_is_accepting(&dnsd->worker);

    want_input(&dnsd->nflog, is_accepting);
    want_input(&dnsd->shared_udp, is_accepting);
    if (is_accepting && dnsd->shared_tcp_fd >= 0)
        tcp_open_shared(dnsd, fd_take(&dnsd->shared_tcp_fd));
    if (worker_is_draining(&dnsd->worker))
        acceptor_close(&dnsd->shared_tcp);
    for (size_t slot = 0; slot < ARRAY_SIZE(dnsd->sandbox_table.slots); slot++)
        if (dnsd->sandbox_table.slots[slot])
            follow_instance_for(
                CONTAINER_OF(dnsd->sandbox_table.slots[slot], struct dns_guest, entry));
}

static bool has_clients(void *owner)
{
    const struct dnsd *dnsd = owner;

    for (size_t slot = 0; slot < ARRAY_SIZE(dnsd->sandbox_table.slots); slot++) {
        const struct sandbox_entry *entry = dnsd->sandbox_table.slots[slot];
        if (entry && CONTAINER_OF(entry, const struct dns_guest, entry)->pending_udp_count > 0)
            return true;
    }
    return dnsd->connection_count > 0;
}

static int on_sandbox_added(void *owner, struct sandbox_entry *entry, int *descriptors)
{
    struct dns_guest *guest = CONTAINER_OF(entry, struct dns_guest, entry);

    guest->dnsd = owner;
    guest->address_map =
        (struct address_map){.directory = guest->dnsd->worker.home, .id = entry->identity.id};
    if (link_is_standalone(entry->attachment.kind))
        return 0;
    if (descriptors[LINK_DNS_UDP] < 0 || descriptors[LINK_DNS_TCP] < 0)
        return -EMFILE;
    udp_open(guest, fd_take(&descriptors[LINK_DNS_UDP]));
    tcp_open(guest, fd_take(&descriptors[LINK_DNS_TCP]));
    if (descriptors[LINK_DROPS] >= 0)
        drops_open_in_place(guest, fd_take(&descriptors[LINK_DROPS]));
    return 0;
}

static void on_sandbox_updated(void *owner, struct sandbox_entry *entry,
                               int *descriptors) // NOLINT: the callback's type is fixed
{
    (void)owner;
    (void)descriptors;
    follow_instance_for(CONTAINER_OF(entry, struct dns_guest, entry));
}

static void on_sandbox_removed(void *owner, struct sandbox_entry *entry)
{
    struct dns_guest *guest = CONTAINER_OF(entry, struct dns_guest, entry);

    guest->dnsd = owner;
    watch_close(&guest->nflog);
    search_attempts_flush(guest);
    udp_close(guest);
    tcp_close(guest);
    address_map_close(&guest->address_map);
    recorder_flush_coalesced(&guest->dnsd->worker.recorder, &entry->identity);
}

static const struct sandbox_table_callbacks sandbox_table_callbacks = {
    sizeof(struct dns_guest), on_sandbox_added, on_sandbox_updated, on_sandbox_removed};

/* `file` is negative if the host has none. */
static void load_hosts(struct dnsd *dnsd, int file)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(HOSTS_FILE_MAX);
    const int status = file < 0 ? 0 : fd_read_all(file, &text);

    if (status < 0)
        log_line("ignoring " HOSTS_FILE ": %s", strerror(-status));
    hosts_load(&dnsd->cache.hosts, &dnsd->worker.settings->config.dns,
               status < 0 ? SLICE("") : buffer_slice(&text));
}

static void on_message(void *owner, struct peer *from, struct message *message)
{
    struct dnsd *dnsd = owner;

    if (from->role == ROLE_CONTROL)
        sandbox_table_handle_message(&dnsd->sandbox_table, message);
    dnsd->knows_every_sandbox |= message->type == MESSAGE_SANDBOX_LIST_END;
    if (message->type == MESSAGE_SANDBOX_LIST_END || message->type == MESSAGE_INSTANCE)
        follow_instance(dnsd);
    /* The settings hold the resolvers. Behind systemd-resolved, a VPN changes only addresses. */
    if (message->type == MESSAGE_SETTINGS || message->type == MESSAGE_NETWORK_CHANGED)
        cache_clear(&dnsd->cache);
    if (message->type == MESSAGE_HOSTS_FILE)
        load_hosts(dnsd, message->descriptors[0]);
    if (message->type == MESSAGE_RESOLVE)
        worker_query_resolve(dnsd, &from->channel, &message->body.resolve);
}

static int start(struct dnsd *dnsd, struct error *error)
{
    struct worker *worker = &dnsd->worker;
    int status = worker_init(worker, ROLE_DNSD, on_message, dnsd, error);
    if (status < 0)
        return status;

    sandbox_table_init(&dnsd->sandbox_table, worker, &sandbox_table_callbacks);
    worker->has_clients = has_clients;
    int *descriptors = worker->hello.descriptors;
    if (descriptors[HELLO_EXTRA] >= 0)
        drops_open(dnsd, fd_take(&descriptors[HELLO_EXTRA]));
    if (descriptors[HELLO_LISTEN_UDP] >= 0)
        udp_open_shared(dnsd, fd_take(&descriptors[HELLO_LISTEN_UDP]));
    dnsd->shared_tcp_fd = fd_take(&descriptors[HELLO_LISTEN_TCP]);
    dnsd->packet_socket = fd_take(&descriptors[HELLO_PACKET_SOCKET]);

    int hosts_file = open(HOSTS_FILE, O_RDONLY | O_CLOEXEC);
    load_hosts(dnsd, hosts_file);
    fd_close(&hosts_file);
    lookup_service_init(&dnsd->cache.lookups, worker->loop, &worker->settings->config.dns,
                        &worker->settings->config.kubernetes.cluster);
    return worker_confine(worker, RIGHT_WRITE_HOME | RIGHT_NETWORK, error);
}

int main(void)
{
    static struct dnsd dnsd;
    struct error error;

    return worker_run(&dnsd.worker, start(&dnsd, &error), &error);
}
