#include "lib/net/socket.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

enum {
    ACCEPT_PAUSE_MS = 100
};

int socket_set_option(int fd, int level, int option, int value)
{
    return setsockopt(fd, level, option, &value, sizeof(value)) < 0 ? errno_code() : 0;
}

void socket_reset_on_close(int fd)
{
    const struct linger at_once = {.l_onoff = 1, .l_linger = 0};
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
}

static struct sockaddr_un address_at(int directory, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    INVARIANT(TEXT_FORMAT(address.sun_path, "/proc/self/fd/%d/%s", directory, name));
    return address;
}

int socket_listen_at(int directory, const char *name, int type, mode_t mode)
{
    struct sockaddr_un address = address_at(directory, name);
    CLEANUP(fd_close) int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);

    unlinkat(directory, name, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        fchmodat(directory, name, mode, 0) < 0 || listen(fd, SOMAXCONN) < 0)
        return errno_code();
    return fd_take(&fd);
}

int socket_connect_at(int directory, const char *name, int type)
{
    struct sockaddr_un address = address_at(directory, name);
    CLEANUP(fd_close) int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);

    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return errno_code();
    return fd_take(&fd);
}

/* Accepts one connection per event. That is fair to all listeners, and wastes no call on EAGAIN. */
static void accept_one(void *owner, unsigned ready)
{
    struct acceptor *acceptor = owner;
    int fd = accept4(acceptor->watch.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    (void)ready;
    if (fd >= 0) {
        acceptor->handler(acceptor->owner, fd);
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
        watch_want(&acceptor->watch, 0);
        timer_start(&acceptor->pause, ACCEPT_PAUSE_MS);
    }
}

static void resume_accepting(void *owner)
{
    struct acceptor *acceptor = owner;
    watch_want(&acceptor->watch, WATCH_READ);
}

void acceptor_open(struct acceptor *acceptor, struct event_base *loop, int listener,
                   acceptor_handler *handler, void *owner)
{
    acceptor->handler = handler;
    acceptor->owner = owner;
    watch_init(&acceptor->watch, loop, listener, accept_one, acceptor);
    timer_init(&acceptor->pause, loop, resume_accepting, acceptor);
    resume_accepting(acceptor);
}

void acceptor_set_active(struct acceptor *acceptor, bool is_active)
{
    if (!watch_is_open(&acceptor->watch))
        return;
    timer_stop(&acceptor->pause);
    watch_want(&acceptor->watch, is_active ? WATCH_READ : 0);
}

void acceptor_close(struct acceptor *acceptor)
{
    timer_stop(&acceptor->pause);
    watch_close(&acceptor->watch);
}

union descriptor_message {
    struct cmsghdr header;
    char storage[CMSG_SPACE(sizeof(int))];
};

int socket_send_with_descriptor(int socket, struct slice bytes, int descriptor)
{
    union descriptor_message control = {.storage = {0}};
    const struct msghdr message = {.msg_iov = &(struct iovec){(void *)bytes.data, bytes.size},
                                   .msg_iovlen = 1,
                                   .msg_control = descriptor < 0 ? NULL : &control,
                                   .msg_controllen = descriptor < 0 ? 0 : sizeof(control)};

    control.header.cmsg_len = CMSG_LEN(sizeof(descriptor));
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), &descriptor, sizeof(descriptor));
    return sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ? errno_code() : 0;
}

int socket_receive_descriptor(int socket)
{
    union descriptor_message control = {.storage = {0}};
    char byte;
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    int descriptor;

    if (recvmsg(socket, &message, MSG_CMSG_CLOEXEC) < 0)
        return errno_code();
    if (!CMSG_FIRSTHDR(&message) || control.header.cmsg_type != SCM_RIGHTS)
        return -EBADMSG;
    memcpy(&descriptor, CMSG_DATA(&control.header), sizeof(descriptor));
    return descriptor;
}
