#include "netsetup/yard/tap.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <linux/tc_act/tc_mirred.h>
#include <net/ethernet.h>

#include "lib/base/file.h"

#define FIRST_FILTER 0x80000800U /* the handle that u32 gives to its first filter */

/* The name contains the tap's index, so no tap can be attached twice, even by two gateways. */
static struct interface_name veth_name_for_tap(int tap)
{
    struct interface_name name;

    TEXT_FORMAT(name.text, "pstn%d", tap);
    return name;
}

static int set_ingress_qdisc(struct mnl_socket *socket, int link, bool present)
{
    struct netlink_request request;
    struct tcmsg *qdisc = netlink_begin(&request, present ? RTM_NEWQDISC : RTM_DELQDISC,
                                        present ? NLM_F_CREATE | NLM_F_EXCL : 0, sizeof(*qdisc));

    *qdisc = (struct tcmsg){
        .tcm_ifindex = link, .tcm_handle = TC_H_MAJ(TC_H_INGRESS), .tcm_parent = TC_H_INGRESS};
    mnl_attr_put_strz(request.header, TCA_KIND, "ingress");
    return netlink_exchange(socket, &request, NULL, NULL);
}

/* Redirects every frame that arrives on `from`. If `to` is deleted, the frames are dropped. */
static int redirect(struct mnl_socket *socket, int from, int to)
{
    const struct tc_u32_sel everything = {.flags = TC_U32_TERMINAL};
    const struct tc_mirred action = {
        .action = TC_ACT_STOLEN, .eaction = TCA_EGRESS_REDIR, .ifindex = (uint32_t)to};
    struct netlink_request request;
    struct tcmsg *filter =
        netlink_begin(&request, RTM_NEWTFILTER, NLM_F_CREATE | NLM_F_REPLACE, sizeof(*filter));
    struct nlmsghdr *header = request.header;
    struct nlattr *nests[4];

    *filter = (struct tcmsg){
        .tcm_ifindex = from,
        .tcm_handle = FIRST_FILTER,
        .tcm_parent = TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_INGRESS),
        .tcm_info = TC_H_MAKE(1U << 16, htons(ETH_P_ALL)),
    };
    mnl_attr_put_strz(header, TCA_KIND, "u32");
    nests[0] = mnl_attr_nest_start(header, TCA_OPTIONS);
    mnl_attr_put(header, TCA_U32_SEL, sizeof(everything), &everything);
    nests[1] = mnl_attr_nest_start(header, TCA_U32_ACT);
    nests[2] = mnl_attr_nest_start(header, 1);
    mnl_attr_put_strz(header, TCA_ACT_KIND, "mirred");
    nests[3] = mnl_attr_nest_start(header, TCA_ACT_OPTIONS);
    mnl_attr_put(header, TCA_MIRRED_PARMS, sizeof(action), &action);
    for (size_t i = ARRAY_SIZE(nests); i-- > 0;)
        mnl_attr_nest_end(header, nests[i]);
    return netlink_exchange(socket, &request, NULL, NULL);
}

static int disable_ipv6(void *name)
{
    char path[64];

    TEXT_FORMAT(path, "/proc/sys/net/ipv6/conf/%s/disable_ipv6", (const char *)name);
    return file_write(AT_FDCWD, path, SLICE("1"), 0);
}

static int connect_tap_to_veth(struct mnl_socket *socket, int tap, const char *name,
                               bool *was_newly_redirected)
{
    int veth = rtnl_find_link(socket, name);
    int status = veth < 0 ? veth : set_ingress_qdisc(socket, veth, true);

    if (status == 0)
        status = redirect(socket, veth, tap);
    if (status == 0)
        *was_newly_redirected = (status = set_ingress_qdisc(socket, tap, true)) == 0;
    if (status == 0 || status == -EEXIST)
        status = redirect(socket, tap, veth);
    if (status == 0)
        status = rtnl_set_up(socket, veth);
    return status < 0 ? status : rtnl_set_up(socket, tap);
}

int tap_attach(const struct yard *yard, const struct yard_port *port, int namespace,
               const char *device, bool *was_newly_redirected, struct error *error)
{
    CLEANUP(netlink_close) struct mnl_socket *socket = NULL;
    struct link_info tap = {0};
    int status = yard_open_netlink(yard, namespace, NETLINK_ROUTE, 0, &socket);

    if (status == 0 && rtnl_get_link(socket, device, &tap) < 0)
        return FAIL(error, -EINVAL, "there is no link %s; make it with: ip tuntap add %s mode tap",
                    device, device);
    if (status == 0 && (strcmp(tap.kind, "tun") != 0 || !tap.is_ethernet))
        return FAIL(error, -EINVAL, "%s is not a tap", device);
    if (tap.master != 0)
        return FAIL(error, -EINVAL,
                    "%s is a port of a bridge; take it out with: ip link set %s nomaster", device,
                    device);

    struct interface_name name = port_link_name(port), veth = veth_name_for_tap(tap.index);
    if (status == 0)
        status = rtnl_add_veth(yard->route, &(struct veth_pair){.index = port_index(port),
                                                                .name = name.text,
                                                                .peer_namespace = namespace,
                                                                .peer_name = veth.text,
                                                                .peer_mac = port_guest_mac(port)});
    if (status == -EEXIST)
        return FAIL(error, -EINVAL, "%s is attached already", device);
    if (status == 0) {
        ignore_result(yard_run_in_namespace(yard, namespace, disable_ipv6, veth.text));
        /* Otherwise the host would send its own IPv6 traffic to the guest. */
        ignore_result(rtnl_set_no_ipv6_address(socket, tap.index));
        status = connect_tap_to_veth(socket, tap.index, veth.text, was_newly_redirected);
    }
    return status < 0
               ? FAIL_CAUSE(error, status,
                            "cannot join %s to the yard, which takes tc's ingress, u32 and mirred",
                            device)
               : 0;
}

bool tap_is_gone(const struct yard *yard, int namespace, const char *device)
{
    CLEANUP(netlink_close) struct mnl_socket *socket = NULL;

    if (yard_open_netlink(yard, namespace, NETLINK_ROUTE, 0, &socket) < 0)
        return false;

    int tap = rtnl_find_link(socket, device);
    return tap == -ENODEV ||
           (tap > 0 && rtnl_find_link(socket, veth_name_for_tap(tap).text) == -ENODEV);
}

void tap_release(const struct yard *yard, int namespace, const char *device)
{
    CLEANUP(netlink_close) struct mnl_socket *socket = NULL;
    int tap = yard_open_netlink(yard, namespace, NETLINK_ROUTE, 0, &socket) < 0
                  ? -1
                  : rtnl_find_link(socket, device);

    if (tap > 0)
        ignore_result(set_ingress_qdisc(socket, tap, false));
}
