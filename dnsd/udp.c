#include "dnsd/udp.h"

#include <sys/socket.h>

#include "dnsd/guest_query.h"

enum {
    BATCH = 16,        /* datagrams per loop turn, so that one sandbox cannot starve the others */
    PENDING_MAX = 128, /* queries of one sandbox that may wait for upstream */
};

/* A datagram's source and destination, as recvmsg() reports them and sendmsg() takes them. */
struct udp_addressing {
    struct sockaddr_in peer;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct in_pktinfo))];
};

struct pending_udp_query {
    struct list link;
    struct guest_query query;
    struct udp_addressing addressing;
    int socket;
};

struct dns_datagram {
    struct udp_addressing addressing;
    struct iovec part;
    char bytes[DNS_UDP_SIZE_MAX];
};

static struct msghdr header_for(struct udp_addressing *addressing, struct iovec *part)
{
    return (struct msghdr){
        .msg_name = &addressing->peer,
        .msg_namelen = sizeof(addressing->peer),
        .msg_iov = part,
        .msg_iovlen = 1,
        .msg_control = addressing->control,
        .msg_controllen = sizeof(addressing->control),
    };
}

/* Rewrites IP_PKTINFO so that the reply comes from the address to which the query was sent. */
static bool prepare_reply_source(struct msghdr *received)
{
    struct cmsghdr *control = CMSG_FIRSTHDR(received);
    struct in_pktinfo info;

    if (!control || control->cmsg_level != IPPROTO_IP || control->cmsg_type != IP_PKTINFO)
        return false;
    memcpy(&info, CMSG_DATA(control), sizeof(info));
    info = (struct in_pktinfo){.ipi_spec_dst = info.ipi_addr};
    memcpy(CMSG_DATA(control), &info, sizeof(info));
    return true;
}

static void free_pending(struct pending_udp_query *pending)
{
    guest_query_cancel(&pending->query);
    list_remove(&pending->link);
    pending->query.guest->pending_udp_count--;
    free(pending);
}

static void send_reply(struct guest_query *query, struct slice reply)
{
    struct pending_udp_query *pending = CONTAINER_OF(query, struct pending_udp_query, query);
    struct iovec part = {(void *)reply.data, reply.size};
    struct msghdr header = header_for(&pending->addressing, &part);

    sendmsg(pending->socket, &header, MSG_DONTWAIT);
    free_pending(pending);
}

/* Returns true if there is a reply to send now, which has replaced the query in `datagram`. */
static bool handle_datagram(struct dns_guest *guest, int socket, struct dns_datagram *datagram,
                            size_t size)
{
    struct guest_query query;
    /* the query is parsed before the reply overwrites it */
    struct buffer reply = BUFFER_IN(datagram->bytes);

    query.guest = guest;
    query.client = ntohl(datagram->addressing.peer.sin_addr.s_addr);
    query.over_tcp = false;
    query.send_reply = send_reply;
    if (guest_query_answer(&query, (struct slice){datagram->bytes, size}, &reply) ==
        GUEST_QUERY_NEEDS_UPSTREAM) {
        struct pending_udp_query *pending =
            guest->pending_udp_count < PENDING_MAX ? malloc(sizeof(*pending)) : NULL;
        if (pending) {
            *pending = (struct pending_udp_query){
                .query = query, .addressing = datagram->addressing, .socket = socket};
            list_append(&guest->pending_udp, &pending->link);
            guest->pending_udp_count++;
            guest_query_send_upstream(&pending->query);
        } else {
            guest_query_reject_busy(&query, &reply);
        }
    }
    datagram->part.iov_len = buffer_size(&reply);
    return buffer_size(&reply) > 0 && !reply.failed;
}

/* If `owner` is NULL, each datagram's source address identifies its sandbox. */
static void serve_batch(struct dnsd *dnsd, struct dns_guest *owner, int socket)
{
    struct dns_datagram datagrams[BATCH];
    struct mmsghdr headers[BATCH];
    unsigned replies = 0;

    for (size_t i = 0; i < BATCH; i++) {
        datagrams[i].part = (struct iovec){datagrams[i].bytes, sizeof(datagrams[i].bytes)};
        headers[i].msg_hdr = header_for(&datagrams[i].addressing, &datagrams[i].part);
    }

    int count = recvmmsg(socket, headers, BATCH, MSG_DONTWAIT, NULL);
    for (int i = 0; i < count; i++) {
        struct dns_guest *guest =
            owner ? owner : guest_query_identify_client(dnsd, &datagrams[i].addressing.peer);
        if (guest && prepare_reply_source(&headers[i].msg_hdr) &&
            handle_datagram(guest, socket, &datagrams[i], headers[i].msg_len))
            headers[replies++] = headers[i];
    }
    /* sendmmsg() stops at a reply that it cannot send. Skip that reply, and send the rest. */
    for (unsigned sent = 0; sent < replies;) {
        int more = sendmmsg(socket, headers + sent, replies - sent, MSG_DONTWAIT);
        sent += more > 0 ? (unsigned)more : 1;
    }
}

static void on_readable(void *owner, unsigned ready)
{
    struct dns_guest *guest = owner;

    (void)ready;
    serve_batch(guest->dnsd, guest, guest->udp.fd);
}

static void on_shared_readable(void *owner, unsigned ready)
{
    struct dnsd *dnsd = owner;

    (void)ready;
    serve_batch(dnsd, NULL, dnsd->shared_udp.fd);
}

void udp_open_shared(struct dnsd *dnsd, int socket)
{
    watch_init(&dnsd->shared_udp, dnsd->worker.loop, socket, on_shared_readable, dnsd);
}

void udp_open(struct dns_guest *guest, int socket)
{
    watch_init(&guest->udp, guest->dnsd->worker.loop, socket, on_readable, guest);
    watch_charge_to(&guest->udp, (scheduler_account)guest->entry.handle.slot);
    watch_want(&guest->udp, WATCH_READ);
}

void udp_close(struct dns_guest *guest)
{
    LIST_EACH(link, &guest->pending_udp)
        free_pending(CONTAINER_OF(link, struct pending_udp_query, link));
    watch_close(&guest->udp);
}
