#include "dnsd/udp.h"

#include <sys/socket.h>

#include "dnsd/guest_query.h"

enum {
    BATCH = 16,        /* for each turn of the loop, so that no sandbox gets more than its share */
    WAITING_MAX = 128, /* of one sandbox's questions */
};

/* Where a datagram came from and went to. The kernel fills it in, and takes it back to reply. */
struct envelope {
    struct sockaddr_in peer;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct in_pktinfo))];
};

struct waiting {
    struct list link;
    struct question question;
    struct envelope envelope;
    int socket;
};

struct datagram {
    struct envelope envelope;
    struct iovec part;
    char bytes[DNS_UDP_SIZE_MAX];
};

static struct msghdr header_for(struct envelope *envelope, struct iovec *part)
{
    return (struct msghdr){
        .msg_name = &envelope->peer,
        .msg_namelen = sizeof(envelope->peer),
        .msg_iov = part,
        .msg_iovlen = 1,
        .msg_control = envelope->control,
        .msg_controllen = sizeof(envelope->control),
    };
}

static bool turn_around(struct msghdr *received)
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

static void forget(struct waiting *waiting)
{
    cache_cancel(&waiting->question.wait);
    list_remove(&waiting->link);
    waiting->question.guest->datagram_count--;
    free(waiting);
}

static void deliver(struct question *question, struct slice reply)
{
    struct waiting *waiting = CONTAINER_OF(question, struct waiting, question);
    struct iovec part = {(void *)reply.data, reply.size};
    struct msghdr header = header_for(&waiting->envelope, &part);

    sendmsg(waiting->socket, &header, MSG_DONTWAIT);
    forget(waiting);
}

/* Returns true with the reply in the datagram's place, if there is one to send now. */
static bool handle(struct guest *guest, int socket, struct datagram *datagram, size_t size)
{
    struct question question;
    struct buffer reply = BUFFER_IN(datagram->bytes); /* the query is read before this is written */

    question.guest = guest;
    question.client = ntohl(datagram->envelope.peer.sin_addr.s_addr);
    question.over_tcp = false;
    question.deliver = deliver;
    if (question_read(&question, (struct slice){datagram->bytes, size}, &reply) ==
        QUESTION_NEEDS_UPSTREAM) {
        struct waiting *waiting =
            guest->datagram_count < WAITING_MAX ? malloc(sizeof(*waiting)) : NULL;
        if (waiting) {
            *waiting = (struct waiting){
                .question = question, .envelope = datagram->envelope, .socket = socket};
            list_append(&guest->datagrams, &waiting->link);
            guest->datagram_count++;
            question_pursue(&waiting->question);
        } else {
            question_turn_away(&question, &reply);
        }
    }
    datagram->part.iov_len = buffer_size(&reply);
    return buffer_size(&reply) > 0 && !reply.failed;
}

/* With no `owner`, each datagram's address says whose it is. */
static void serve_batch(struct dnsd *dnsd, struct guest *owner, int socket)
{
    struct datagram datagrams[BATCH];
    struct mmsghdr headers[BATCH];
    unsigned replies = 0;

    for (size_t i = 0; i < BATCH; i++) {
        datagrams[i].part = (struct iovec){datagrams[i].bytes, sizeof(datagrams[i].bytes)};
        headers[i].msg_hdr = header_for(&datagrams[i].envelope, &datagrams[i].part);
    }

    int count = recvmmsg(socket, headers, BATCH, MSG_DONTWAIT, NULL);
    for (int i = 0; i < count; i++) {
        struct guest *guest = owner ? owner : question_identify(dnsd, &datagrams[i].envelope.peer);
        if (guest && turn_around(&headers[i].msg_hdr) &&
            handle(guest, socket, &datagrams[i], headers[i].msg_len))
            headers[replies++] = headers[i];
    }
    /* One that cannot be sent stops the call, and must not cost the others theirs. */
    for (unsigned sent = 0; sent < replies;) {
        int more = sendmmsg(socket, headers + sent, replies - sent, MSG_DONTWAIT);
        sent += more > 0 ? (unsigned)more : 1;
    }
}

static void on_readable(void *owner, unsigned ready)
{
    struct guest *guest = owner;

    (void)ready;
    serve_batch(guest->dnsd, guest, guest->udp.fd);
}

static void on_door_readable(void *owner, unsigned ready)
{
    struct dnsd *dnsd = owner;

    (void)ready;
    serve_batch(dnsd, NULL, dnsd->door_udp.fd);
}

void udp_open_door(struct dnsd *dnsd, int socket)
{
    watch_init(&dnsd->door_udp, dnsd->worker.loop, socket, on_door_readable, dnsd);
}

void udp_open(struct guest *guest, int socket)
{
    watch_init(&guest->udp, guest->dnsd->worker.loop, socket, on_readable, guest);
    watch_charge_to(&guest->udp, (share_account)guest->member.handle.slot);
    watch_want(&guest->udp, WATCH_READ);
}

void udp_close(struct guest *guest)
{
    LIST_EACH(link, &guest->datagrams)
        forget(CONTAINER_OF(link, struct waiting, link));
    watch_close(&guest->udp);
}
