#include "netsetup/in_place/attachment.h"

#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <netinet/tcp.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/net/socket.h"
#include "netsetup/in_place/rules.h"

#define LISTENING_STATE "0A" /* in /proc/net/tcp */

/* On any address, since what is redirected from a tap goes to that tap's own. */
static int open_listener(int type, uint16_t *port)
{
    struct sockaddr_in address = {.sin_family = AF_INET};
    CLEANUP(fd_close) int fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) < 0 ||
        (type == SOCK_STREAM
             ? listen(fd, SOMAXCONN) < 0 || socket_set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) < 0
             : socket_set_option(fd, IPPROTO_IP, IP_PKTINFO, 1) < 0))
        return errno_code();
    *port = ntohs(address.sin_port);
    return fd_take(&fd);
}

/* A line is "NUMBER: ADDRESS:PORT ADDRESS:PORT STATE ...", and the listeners come first. */
static void note_served_ports(struct enclosure *enclosure, const char *path)
{
    CLEANUP(buffer_free) struct buffer table = BUFFER_UP_TO(256 * KIB);
    struct slice line, words[4];
    uint64_t port;

    ignore_result(file_read(AT_FDCWD, path, &table));
    for (struct slice rest = buffer_slice(&table); slice_next(&rest, '\n', &line);) {
        size_t count = 0;
        while (count < ARRAY_SIZE(words) && slice_next_word(&line, &words[count]))
            count++;
        if (count == ARRAY_SIZE(words) && slice_is(words[3], LISTENING_STATE) &&
            slice_cut_last(words[1], ':', NULL, &words[1]) &&
            slice_to_number(words[1], 16, UINT16_MAX, &port) == 0 &&
            enclosure->served_count < ENCLOSURE_SERVED_MAX)
            enclosure->served[enclosure->served_count++] = (uint16_t)port;
    }
}

struct opening {
    struct enclosure *enclosure;
    int *sockets;
};

static int open_sockets(void *context)
{
    const struct opening *opening = context;
    struct enclosure *enclosure = opening->enclosure;
    int status = netlink_open(&enclosure->changes, NETLINK_ROUTE, RTMGRP_LINK | RTMGRP_IPV4_ROUTE);

    note_served_ports(enclosure, "/proc/thread-self/net/tcp");
    note_served_ports(enclosure, "/proc/thread-self/net/tcp6");
    if (status == 0)
        status = netlink_open(&enclosure->route, NETLINK_ROUTE, 0);
    if (status == 0)
        status = netlink_open(&enclosure->filter, NETLINK_NETFILTER, 0);
    for (size_t i = 0; status == 0 && i < LINK_DROPS; i++) {
        opening->sockets[i] =
            open_listener(i == LINK_DNS_UDP ? SOCK_DGRAM : SOCK_STREAM, &enclosure->ports[i]);
        status = MIN(opening->sockets[i], 0);
    }
    return status;
}

struct writing {
    struct nft nft;
    const struct enclosure *enclosure;
};

static void cover_link(void *context, const struct link_facts *link)
{
    struct writing *writing = context;
    enclosure_rules_cover_link(&writing->nft, writing->enclosure, link);
}

static int write_rules(struct enclosure *enclosure)
{
    struct writing writing = {.enclosure = enclosure};
    uint32_t before = 0;
    int status = rtnl_find_uplinks(enclosure->route, enclosure->uplinks, ENCLOSURE_UPLINKS_MAX);

    enclosure->generation = 0; /* until it has worked */
    enclosure->uplink_count = (size_t)MAX(status, 0);
    if (status < 0 || (status = nft_read_generation(enclosure->filter, &before)) < 0)
        return status;
    nft_begin(&writing.nft);
    enclosure_rules_write(&writing.nft, enclosure);
    writing.nft.messages.failed |= rtnl_list_links(enclosure->route, cover_link, &writing) < 0;
    status = nft_commit(&writing.nft, enclosure->filter);
    if (status == 0)
        enclosure->generation = before + 1;
    return status;
}

static void close_sockets(struct enclosure *enclosure)
{
    netlink_close(&enclosure->route);
    netlink_close(&enclosure->filter);
    netlink_close(&enclosure->changes);
}

static int open_log(const struct yard *yard, int namespace, int *fd)
{
    CLEANUP(netlink_close) struct mnl_socket *log = NULL;
    int status = yard_open_log(yard, namespace, 0, &log);

    return status < 0 ? status : MIN(*fd = fd_duplicate(mnl_socket_get_fd(log)), 0);
}

int enclosure_open(struct enclosure *enclosure, const struct yard *yard, int namespace,
                   bool quarantined, int *sockets, struct error *error)
{
    struct stat facts = {0};

    fstat(namespace, &facts);
    *enclosure = (struct enclosure){
        .device = facts.st_dev, .inode = facts.st_ino, .quarantined = quarantined};

    int status = yard_visit(yard, namespace, open_sockets, &(struct opening){enclosure, sockets});
    enclosure->was_closed = status == 0 && nft_has_table(enclosure->filter, NFPROTO_IPV4);
    if (status == 0)
        status = write_rules(enclosure);
    if (status < 0) {
        close_sockets(enclosure);
        if (status == -E2BIG)
            return FAIL(error, -EINVAL, "that namespace has default routes over more than %d links",
                        ENCLOSURE_UPLINKS_MAX);
        return status == -EPERM
                   ? FAIL(error, -EINVAL, "that namespace is attached already")
                   : FAIL_CAUSE(error, status,
                                "cannot load the namespace's nftables rules, which need "
                                "nat, ct, fib, reject, log and the netdev family's egress");
    }
    /* Without these it is as closed, and only records or reaches less. */
    ignore_result(open_log(yard, namespace, &sockets[LINK_DROPS]));
    if (rtnl_set_up(enclosure->route, LOOPBACK_INDEX) == 0 && enclosure->uplink_count == 0)
        ignore_result(rtnl_set_fallback_route(enclosure->route, true));
    return 0;
}

void enclosure_close(struct enclosure *enclosure, enum link_release release)
{
    bool opens = release == RELEASE_ALWAYS || (release == RELEASE_IF_NEW && !enclosure->was_closed);
    struct nft nft;

    if (!enclosure_is_open(enclosure))
        return;
    nft_begin(&nft);
    enclosure_rules_remove(&nft, opens);
    ignore_result(nft_commit(&nft, enclosure->filter));
    ignore_result(rtnl_set_fallback_route(enclosure->route, false));
    close_sockets(enclosure);
}

int enclosure_set_quarantine(struct enclosure *enclosure, bool quarantined, struct error *error)
{
    if (enclosure->quarantined == quarantined)
        return 0;
    enclosure->quarantined = quarantined;

    int status = write_rules(enclosure);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot change the namespace's nftables rules")
                      : 0;
}

static int note_change(const struct nlmsghdr *message, void *changed)
{
    (void)message;
    *(bool *)changed = true;
    return MNL_CB_OK;
}

int enclosure_repair(struct enclosure *enclosure)
{
    uint32_t generation = 0;
    bool changed = false;

    if (netlink_drain(enclosure->changes, note_change, &changed) == 0 && !changed &&
        nft_read_generation(enclosure->filter, &generation) == 0 &&
        generation == enclosure->generation)
        return 0;

    bool were_gone = !nft_has_table(enclosure->filter, NFPROTO_IPV4);
    int status = write_rules(enclosure);
    return status < 0 ? status : were_gone;
}

bool enclosure_is_at(const struct enclosure *enclosure, const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 && facts.st_dev == enclosure->device &&
           facts.st_ino == enclosure->inode;
}
