#include "netsetup/in_place/attachment.h"

#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <netinet/tcp.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/net/socket.h"
#include "netsetup/in_place/rules.h"

#define LISTENING_STATE "0A" /* in /proc/net/tcp */

/* Binds to every address, because traffic from a tap is redirected to the tap's own address. */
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
static void collect_listening_ports(struct in_place_attachment *attachment, const char *path)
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
            attachment->listening_port_count < IN_PLACE_LISTENING_PORTS_MAX)
            attachment->listening_ports[attachment->listening_port_count++] = (uint16_t)port;
    }
}

struct in_place_socket_request {
    struct in_place_attachment *attachment;
    int *sockets;
};

static int open_sockets(void *context)
{
    const struct in_place_socket_request *request = context;
    struct in_place_attachment *attachment = request->attachment;
    int status = netlink_open(&attachment->changes, NETLINK_ROUTE, RTMGRP_LINK | RTMGRP_IPV4_ROUTE);

    collect_listening_ports(attachment, "/proc/thread-self/net/tcp");
    collect_listening_ports(attachment, "/proc/thread-self/net/tcp6");
    if (status == 0)
        status = netlink_open(&attachment->route, NETLINK_ROUTE, 0);
    if (status == 0)
        status = netlink_open(&attachment->filter, NETLINK_NETFILTER, 0);
    for (size_t i = 0; status == 0 && i < LINK_DROPS; i++) {
        request->sockets[i] =
            open_listener(i == LINK_DNS_UDP ? SOCK_DGRAM : SOCK_STREAM, &attachment->ports[i]);
        status = MIN(request->sockets[i], 0);
    }
    return status;
}

struct in_place_rule_writer {
    struct nft_batch nft;
    const struct in_place_attachment *attachment;
};

static void add_egress_hook(void *context, const struct link_info *link)
{
    struct in_place_rule_writer *writer = context;
    in_place_rules_add_egress_hook(&writer->nft, writer->attachment, link);
}

static int write_rules(struct in_place_attachment *attachment)
{
    struct in_place_rule_writer writer = {.attachment = attachment};
    uint32_t before = 0;
    int status = rtnl_find_uplinks(attachment->route, attachment->uplinks, IN_PLACE_UPLINKS_MAX);

    /* no generation is 0, so a failure here makes the next repair try again */
    attachment->generation = 0;
    attachment->uplink_count = (size_t)MAX(status, 0);
    if (status < 0 || (status = nft_read_generation(attachment->filter, &before)) < 0)
        return status;
    nft_begin(&writer.nft);
    in_place_rules_write(&writer.nft, attachment);
    writer.nft.messages.failed |= rtnl_list_links(attachment->route, add_egress_hook, &writer) < 0;
    status = nft_commit(&writer.nft, attachment->filter);
    if (status == 0)
        attachment->generation = before + 1;
    return status;
}

static void close_sockets(struct in_place_attachment *attachment)
{
    netlink_close(&attachment->route);
    netlink_close(&attachment->filter);
    netlink_close(&attachment->changes);
}

static int open_nflog(const struct yard *yard, int namespace, int *fd)
{
    CLEANUP(netlink_close) struct mnl_socket *log = NULL;
    int status = yard_open_nflog(yard, namespace, 0, &log);

    return status < 0 ? status : MIN(*fd = fd_duplicate(mnl_socket_get_fd(log)), 0);
}

int in_place_open(struct in_place_attachment *attachment, const struct yard *yard, int namespace,
                  bool quarantined, int *sockets, struct error *error)
{
    struct stat info = {0};

    fstat(namespace, &info);
    *attachment = (struct in_place_attachment){
        .device = info.st_dev, .inode = info.st_ino, .quarantined = quarantined};

    int status = yard_run_in_namespace(yard, namespace, open_sockets,
                                       &(struct in_place_socket_request){attachment, sockets});
    attachment->was_blocked = status == 0 && nft_has_table(attachment->filter, NFPROTO_IPV4);
    if (status == 0)
        status = write_rules(attachment);
    if (status < 0) {
        close_sockets(attachment);
        if (status == -E2BIG)
            return FAIL(error, -EINVAL, "that namespace has default routes over more than %d links",
                        IN_PLACE_UPLINKS_MAX);
        return status == -EPERM
                   ? FAIL(error, -EINVAL, "that namespace is attached already")
                   : FAIL_CAUSE(error, status,
                                "cannot load the namespace's nftables rules, which need "
                                "nat, ct, fib, reject, log and the netdev family's egress");
    }
    /* If these fail the namespace is still blocked. It only records less, or reaches less. */
    ignore_result(open_nflog(yard, namespace, &sockets[LINK_DROPS]));
    if (rtnl_set_up(attachment->route, LOOPBACK_INDEX) == 0 && attachment->uplink_count == 0)
        ignore_result(rtnl_set_fallback_route(attachment->route, true));
    return 0;
}

void in_place_close(struct in_place_attachment *attachment, enum link_release release)
{
    bool unblocks =
        release == RELEASE_ALWAYS || (release == RELEASE_IF_NEW && !attachment->was_blocked);
    struct nft_batch nft;

    if (!in_place_is_open(attachment))
        return;
    nft_begin(&nft);
    in_place_rules_remove(&nft, unblocks);
    ignore_result(nft_commit(&nft, attachment->filter));
    ignore_result(rtnl_set_fallback_route(attachment->route, false));
    close_sockets(attachment);
}

int in_place_set_quarantine(struct in_place_attachment *attachment, bool quarantined,
                            struct error *error)
{
    if (attachment->quarantined == quarantined)
        return 0;
    attachment->quarantined = quarantined;

    int status = write_rules(attachment);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot change the namespace's nftables rules")
                      : 0;
}

static int flag_change(const struct nlmsghdr *message, void *changed)
{
    (void)message;
    *(bool *)changed = true;
    return MNL_CB_OK;
}

int in_place_repair(struct in_place_attachment *attachment)
{
    uint32_t generation = 0;
    bool changed = false;

    if (netlink_drain(attachment->changes, flag_change, &changed) == 0 && !changed &&
        nft_read_generation(attachment->filter, &generation) == 0 &&
        generation == attachment->generation)
        return 0;

    bool were_deleted = !nft_has_table(attachment->filter, NFPROTO_IPV4);
    int status = write_rules(attachment);
    return status < 0 ? status : were_deleted;
}

bool in_place_matches_path(const struct in_place_attachment *attachment, const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && info.st_dev == attachment->device &&
           info.st_ino == attachment->inode;
}
