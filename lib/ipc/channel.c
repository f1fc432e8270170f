#include "lib/ipc/channel.h"

#include <sys/socket.h>

#include "lib/base/file.h"

enum {
    QUEUE_MAX = 65536
};

struct message_header {
    uint32_t type;
    uint32_t present; /* a bit for each descriptor that is not -1 */
};

union descriptor_rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(MESSAGE_DESCRIPTORS_MAX * sizeof(int))];
};

struct queued_message {
    struct list link;
    enum message_type type;
    int descriptors[MESSAGE_DESCRIPTORS_MAX];
    char body[];
};

static int transmit(int fd, enum message_type type, const void *body, const int *descriptors,
                    size_t count)
{
    struct message_header envelope = {.type = type};
    struct iovec parts[] = {{&envelope, sizeof(envelope)}, {(void *)body, message_body_size(type)}};
    struct msghdr header = {.msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts)};
    union descriptor_rights rights = {0};
    size_t size = 0;

    for (size_t i = 0; i < count; i++) {
        if (descriptors[i] < 0)
            continue;
        envelope.present |= 1U << i;
        memcpy(rights.space + CMSG_LEN(size), &descriptors[i], sizeof(int));
        size += sizeof(int);
    }
    if (size > 0) {
        rights.header.cmsg_len = CMSG_LEN(size);
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        header.msg_control = &rights;
        header.msg_controllen = CMSG_SPACE(size);
    }
    return sendmsg(fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? errno_code() : 0;
}

int channel_transmit(int fd, enum message_type type, const void *body)
{
    return transmit(fd, type, body, NULL, 0);
}

/* If this process is out of descriptors, the kernel drops some. Those are set to -1. */
static void unpack_rights(struct msghdr *header, uint32_t present, struct message *message)
{
    const struct cmsghdr *rights = CMSG_FIRSTHDR(header);
    bool any = rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS;
    size_t count = any ? (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0, slot = 0;

    for (size_t i = 0; i < count; i++, slot++) {
        int fd;
        memcpy(&fd, CMSG_DATA(rights) + i * sizeof(int), sizeof(int));
        while (slot < MESSAGE_DESCRIPTORS_MAX && !(present >> slot & 1))
            slot++;
        if (slot < MESSAGE_DESCRIPTORS_MAX)
            message->descriptors[slot] = fd;
        else
            fd_close(&fd);
    }
}

int channel_receive(int fd, enum role sender, int flags, struct message *message)
{
    struct message_header envelope = {0};
    struct iovec parts[] = {{&envelope, sizeof(envelope)}, {&message->body, sizeof(message->body)}};
    union descriptor_rights rights;
    struct msghdr header = {
        .msg_iov = parts,
        .msg_iovlen = ARRAY_SIZE(parts),
        .msg_control = &rights,
        .msg_controllen = sizeof(rights),
    };

    for (size_t i = 0; i < MESSAGE_DESCRIPTORS_MAX; i++)
        message->descriptors[i] = -1;

    ssize_t size = recvmsg(fd, &header, flags | MSG_CMSG_CLOEXEC);
    if (size < 0 && errno == ECONNRESET) /* reported once, before the peer's last messages */
        size = recvmsg(fd, &header, flags | MSG_CMSG_CLOEXEC);
    if (size < 0)
        return errno == EAGAIN || errno == EINTR ? -EAGAIN : -EPIPE;
    unpack_rights(&header, envelope.present, message);
    message->type = envelope.type;
    if ((size_t)size >= sizeof(envelope) && !(header.msg_flags & MSG_TRUNC) &&
        message_validate(message, (size_t)size - sizeof(envelope), sender))
        return 0;
    message_release(message);
    return size == 0 ? -EPIPE : -EBADMSG;
}

static void drop_first(struct channel *channel)
{
    struct queued_message *first =
        CONTAINER_OF(list_pop(&channel->queue), struct queued_message, link);

    for (size_t i = 0; i < ARRAY_SIZE(first->descriptors); i++)
        fd_close(&first->descriptors[i]);
    explicit_bzero(first->body, message_body_size(first->type));
    free(first);
    channel->queued--;
}

/* Shuts the socket down, so that the event loops at both ends see the channel close. */
static void break_channel(struct channel *channel)
{
    shutdown(channel->watch.fd, SHUT_RDWR);
    while (channel->queued > 0)
        drop_first(channel);
}

static void flush_queue(struct channel *channel)
{
    while (channel->queued > 0) {
        struct queued_message *first =
            CONTAINER_OF(list_first(&channel->queue), struct queued_message, link);
        int status = transmit(channel->watch.fd, first->type, first->body, first->descriptors,
                              ARRAY_SIZE(first->descriptors));
        if (status == -EAGAIN)
            break;
        if (status < 0)
            break_channel(channel);
        else
            drop_first(channel);
    }
    watch_want(&channel->watch, WATCH_READ | (channel->queued > 0 ? WATCH_WRITE : 0));
}

static void on_ready(void *owner, unsigned ready)
{
    struct channel *channel = owner;
    struct message message;

    if (channel->queued > 0)
        flush_queue(channel);
    if (!(ready & WATCH_READ))
        return;

    int status = channel_receive(channel->watch.fd, channel->peer, MSG_DONTWAIT, &message);
    if (status == -EAGAIN)
        return;
    if (status < 0) {
        channel_close(channel);
        message.type = MESSAGE_CLOSED;
    }
    channel->handler(channel->owner, &message);
    message_release(&message);
}

void channel_open(struct channel *channel, struct event_base *loop, int fd, enum role peer,
                  channel_handler *handler, void *owner)
{
    *channel = (struct channel){.peer = peer, .handler = handler, .owner = owner};
    watch_init(&channel->watch, loop, fd, on_ready, channel);
    watch_want(&channel->watch, WATCH_READ);
}

void channel_close(struct channel *channel)
{
    while (channel->queued > 0)
        drop_first(channel);
    watch_close(&channel->watch);
}

static int enqueue(struct channel *channel, enum message_type type, const void *body,
                   const int *descriptors, size_t count)
{
    size_t size = message_body_size(type);
    struct queued_message *queued =
        channel->queued < QUEUE_MAX ? malloc(sizeof(*queued) + size) : NULL;
    int status = 0;

    if (!queued)
        return -ENOBUFS;
    queued->type = type;
    if (body)
        memcpy(queued->body, body, size);
    for (size_t i = 0; i < ARRAY_SIZE(queued->descriptors); i++) {
        bool present = i < count && descriptors[i] >= 0;
        queued->descriptors[i] = present ? fd_duplicate(descriptors[i]) : -1;
        if (present && queued->descriptors[i] < 0)
            status = -EMFILE;
    }
    list_append(&channel->queue, &queued->link);
    channel->queued++;
    watch_wake(&channel->watch);
    return status;
}

int channel_send_with(struct channel *channel, enum message_type type, const void *body,
                      const int *descriptors, size_t count)
{
    INVARIANT(count <= MESSAGE_DESCRIPTORS_MAX);
    if (!channel_is_open(channel))
        return -ENOTCONN;

    int status =
        channel->queued > 0 ? -EAGAIN : transmit(channel->watch.fd, type, body, descriptors, count);
    if (status == -EAGAIN)
        status = enqueue(channel, type, body, descriptors, count);
    if (status < 0)
        break_channel(channel);
    return 0;
}

int channel_send(struct channel *channel, enum message_type type, const void *body)
{
    return channel_send_with(channel, type, body, NULL, 0);
}

int channel_post(struct channel *channel, enum message_type type, const void *body)
{
    if (!channel_is_open(channel))
        return -ENOTCONN;
    if (enqueue(channel, type, body, NULL, 0) < 0)
        break_channel(channel);
    return 0;
}
