#include "netsetup/kernel/rtnl.h"

#include <arpa/inet.h>
#include <linux/fib_rules.h>
#include <linux/if.h>
#include <linux/if_link.h>
#include <linux/net_namespace.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <net/if_arp.h>
#include <unistd.h>

#include "lib/base/text.h"

enum {
    LOCAL_TABLE = 100,
    LOCAL_RULE_PRIORITY = 100,
    RUNNING_POLL_US = 200,
    RUNNING_POLLS_MAX = 1000,
    REPLACE = NLM_F_CREATE | NLM_F_REPLACE,
    CREATE = NLM_F_CREATE | NLM_F_EXCL,
};

struct link_visit {
    uint16_t type;
    link_visitor *visit;
    void *context;
};

static struct ifinfomsg *begin_link(struct netlink_request *request, uint16_t type, uint16_t flags,
                                    int index)
{
    struct ifinfomsg *link = netlink_begin(request, type, flags, sizeof(*link));
    link->ifi_index = index;
    return link;
}

static uint32_t read_link_number(const struct nlmsghdr *message, uint16_t type, uint32_t otherwise)
{
    const struct nlattr *number = netlink_find_attribute(message, sizeof(struct ifinfomsg), type);
    return number ? mnl_attr_get_u32(number) : otherwise;
}

static int visit_link(const struct nlmsghdr *message, void *context)
{
    const struct link_visit *visit = context;
    const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);

    /* A bridge sends the same message types about its ports, with the family AF_BRIDGE. */
    if (message->nlmsg_type != visit->type || link->ifi_family != AF_UNSPEC)
        return MNL_CB_OK;

    const struct nlattr *name = netlink_find_attribute(message, sizeof(*link), IFLA_IFNAME);
    const struct nlattr *mac = netlink_find_attribute(message, sizeof(*link), IFLA_ADDRESS);
    const struct nlattr *state = netlink_find_attribute(message, sizeof(*link), IFLA_OPERSTATE);
    struct link_info info = {
        .index = link->ifi_index,
        .flags = link->ifi_flags,
        .group = read_link_number(message, IFLA_GROUP, 0),
        .mtu = read_link_number(message, IFLA_MTU, 0),
        .master = (int)read_link_number(message, IFLA_MASTER, 0),
        .peer_index = (int)read_link_number(message, IFLA_LINK, 0),
        .peer_namespace_id =
            (int)read_link_number(message, IFLA_LINK_NETNSID, (uint32_t)NO_NAMESPACE_ID),
        .is_ethernet = link->ifi_type == ARPHRD_ETHER,
        .has_carrier = link->ifi_flags & IFF_LOWER_UP,
        .operational_state = state ? mnl_attr_get_u8(state) : IF_OPER_UNKNOWN,
    };
    const struct nlattr *nested = netlink_find_attribute(message, sizeof(*link), IFLA_LINKINFO),
                        *member;

    if (nested)
        mnl_attr_for_each_nested(member, nested)
            if (mnl_attr_get_type(member) == IFLA_INFO_KIND)
                TEXT_COPY(info.kind, slice_of(mnl_attr_get_str(member)));
    if (mac && mnl_attr_get_payload_len(mac) == sizeof(info.mac))
        memcpy(&info.mac, mnl_attr_get_payload(mac), sizeof(info.mac));
    TEXT_COPY(info.name, slice_of(name ? mnl_attr_get_str(name) : ""));
    visit->visit(visit->context, &info);
    return MNL_CB_OK;
}

static void store_link_info(void *info, const struct link_info *link)
{
    *(struct link_info *)info = *link;
}

int rtnl_get_link(struct mnl_socket *socket, const char *name, struct link_info *info)
{
    struct netlink_request request;

    begin_link(&request, RTM_GETLINK, 0, 0);
    mnl_attr_put_strz(request.header, IFLA_IFNAME, name);
    return netlink_exchange(socket, &request, visit_link,
                            &(struct link_visit){RTM_NEWLINK, store_link_info, info});
}

static int get_link_in(struct mnl_socket *socket, int namespace_id, int index,
                       struct link_info *info)
{
    struct netlink_request request;

    begin_link(&request, RTM_GETLINK, 0, index);
    if (namespace_id != NO_NAMESPACE_ID)
        mnl_attr_put_u32(request.header, IFLA_TARGET_NETNSID, (uint32_t)namespace_id);
    return netlink_exchange(socket, &request, visit_link,
                            &(struct link_visit){RTM_NEWLINK, store_link_info, info});
}

int rtnl_get_link_by_index(struct mnl_socket *socket, int index, struct link_info *info)
{
    return get_link_in(socket, NO_NAMESPACE_ID, index, info);
}

int rtnl_find_link(struct mnl_socket *socket, const char *name)
{
    struct link_info info = {.index = -ENODEV};
    int status = rtnl_get_link(socket, name, &info);

    return status < 0 ? status : info.index;
}

int rtnl_list_links(struct mnl_socket *socket, link_visitor *visit, void *context)
{
    struct netlink_request request;

    begin_link(&request, RTM_GETLINK, NLM_F_DUMP, 0);
    mnl_attr_put_u32(request.header, IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS);
    return netlink_exchange(socket, &request, visit_link,
                            &(struct link_visit){RTM_NEWLINK, visit, context});
}

int rtnl_read_deletions(struct mnl_socket *socket, link_visitor *visit, void *context)
{
    return netlink_drain(socket, visit_link, &(struct link_visit){RTM_DELLINK, visit, context});
}

static int store_namespace_id(const struct nlmsghdr *message, void *id)
{
    const struct nlattr *found =
        netlink_find_attribute(message, sizeof(struct rtgenmsg), NETNSA_NSID);

    if (found)
        *(int *)id = (int)mnl_attr_get_u32(found);
    return MNL_CB_OK;
}

int rtnl_find_namespace_id(struct mnl_socket *socket, int namespace)
{
    struct netlink_request request;
    int id = NO_NAMESPACE_ID;

    netlink_begin(&request, RTM_GETNSID, 0, sizeof(struct rtgenmsg));
    mnl_attr_put_u32(request.header, NETNSA_FD, (uint32_t) namespace);
    return netlink_exchange(socket, &request, store_namespace_id, &id) < 0 ? NO_NAMESPACE_ID : id;
}

int rtnl_add_bridge(struct mnl_socket *socket, const char *name, const struct mac_address *mac)
{
    struct netlink_request request;

    begin_link(&request, RTM_NEWLINK, CREATE, 0);
    struct nlmsghdr *header = request.header;
    mnl_attr_put_strz(header, IFLA_IFNAME, name);
    mnl_attr_put(header, IFLA_ADDRESS, sizeof(*mac), mac);
    struct nlattr *info = mnl_attr_nest_start(header, IFLA_LINKINFO);
    mnl_attr_put_strz(header, IFLA_INFO_KIND, "bridge");
    mnl_attr_nest_end(header, info);
    return netlink_exchange(socket, &request, NULL, NULL);
}

static void describe_veth_end(struct nlmsghdr *header, const struct veth_pair *veth,
                              const char *name, const struct mac_address *mac)
{
    mnl_attr_put_strz(header, IFLA_IFNAME, name);
    mnl_attr_put_u32(header, IFLA_GROUP, veth->group);
    if (veth->mtu != 0)
        mnl_attr_put_u32(header, IFLA_MTU, veth->mtu);
    if (memcmp(mac, &(struct mac_address){{0}}, sizeof(*mac)) != 0)
        mnl_attr_put(header, IFLA_ADDRESS, sizeof(*mac), mac);
}

int rtnl_add_veth(struct mnl_socket *socket, const struct veth_pair *veth)
{
    struct netlink_request request;

    begin_link(&request, RTM_NEWLINK, CREATE, veth->index);
    struct nlmsghdr *header = request.header;
    describe_veth_end(header, veth, veth->name, &veth->mac);
    struct nlattr *info = mnl_attr_nest_start(header, IFLA_LINKINFO);
    mnl_attr_put_strz(header, IFLA_INFO_KIND, "veth");
    struct nlattr *data = mnl_attr_nest_start(header, IFLA_INFO_DATA);
    struct nlattr *peer = mnl_attr_nest_start(header, VETH_INFO_PEER);
    struct ifinfomsg *peer_link = mnl_nlmsg_put_extra_header(header, sizeof(*peer_link));
    peer_link->ifi_index = veth->peer_index;
    describe_veth_end(header, veth, veth->peer_name, &veth->peer_mac);
    mnl_attr_put_u32(header, IFLA_NET_NS_FD, (uint32_t)veth->peer_namespace);
    mnl_attr_nest_end(header, peer);
    mnl_attr_nest_end(header, data);
    mnl_attr_nest_end(header, info);
    return netlink_exchange(socket, &request, NULL, NULL);
}

int rtnl_set_up(struct mnl_socket *socket, int index)
{
    struct netlink_request request;
    struct ifinfomsg *link = begin_link(&request, RTM_NEWLINK, 0, index);

    link->ifi_flags = link->ifi_change = IFF_UP;
    return netlink_exchange(socket, &request, NULL, NULL);
}

int rtnl_set_down(struct mnl_socket *socket, int index)
{
    struct netlink_request request;

    begin_link(&request, RTM_NEWLINK, 0, index)->ifi_change = IFF_UP;
    return netlink_exchange(socket, &request, NULL, NULL);
}

int rtnl_rename(struct mnl_socket *socket, int index, const char *name)
{
    struct netlink_request request;

    begin_link(&request, RTM_SETLINK, 0, index);
    mnl_attr_put_strz(request.header, IFLA_IFNAME, name);
    return netlink_exchange(socket, &request, NULL, NULL);
}

static int set_link_number(struct mnl_socket *socket, int index, uint16_t type, uint32_t value)
{
    struct netlink_request request;

    begin_link(&request, RTM_NEWLINK, 0, index);
    mnl_attr_put_u32(request.header, type, value);
    return netlink_exchange(socket, &request, NULL, NULL);
}

int rtnl_set_group(struct mnl_socket *socket, int index, unsigned group)
{
    return set_link_number(socket, index, IFLA_GROUP, group);
}

int rtnl_set_master(struct mnl_socket *socket, int index, int master)
{
    return set_link_number(socket, index, IFLA_MASTER, (uint32_t)master);
}

int rtnl_move(struct mnl_socket *socket, int index, int namespace, int new_index)
{
    struct netlink_request request;

    begin_link(&request, RTM_SETLINK, 0, index);
    mnl_attr_put_u32(request.header, IFLA_NET_NS_FD, (uint32_t) namespace);
    mnl_attr_put_u32(request.header, IFLA_NEW_IFINDEX, (uint32_t)new_index);
    return netlink_exchange(socket, &request, NULL, NULL);
}

int rtnl_delete(struct mnl_socket *socket, int index)
{
    struct netlink_request request;

    begin_link(&request, RTM_DELLINK, 0, index);
    return netlink_exchange(socket, &request, NULL, NULL);
}

/* A tap, or a bridge that has never lost its carrier, works in the state "unknown". */
static bool is_running(const struct link_info *link)
{
    return link->operational_state == IF_OPER_UP ||
           (link->operational_state == IF_OPER_UNKNOWN && strcmp(link->kind, "veth") != 0);
}

int rtnl_wait_until_running(struct mnl_socket *socket, const char *name)
{
    struct link_info link = {0};

    for (unsigned polls = 0; polls < RUNNING_POLLS_MAX; polls++) {
        const int status = rtnl_get_link(socket, name, &link);
        if (status < 0 || !link.has_carrier || is_running(&link))
            return status;
        usleep(RUNNING_POLL_US);
    }
    return 0; /* the link will still start, and clients retry */
}

void rtnl_wait_for_peer(struct mnl_socket *socket, const struct link_info *link)
{
    struct link_info peer = {0};

    for (unsigned polls = 0; polls < RUNNING_POLLS_MAX; polls++) {
        if (get_link_in(socket, link->peer_namespace_id, link->peer_index, &peer) < 0 ||
            !peer.has_carrier || is_running(&peer))
            return;
        usleep(RUNNING_POLL_US);
    }
}

int rtnl_set_no_ipv6_address(struct mnl_socket *socket, int index)
{
    struct netlink_request request;

    begin_link(&request, RTM_NEWLINK, 0, index);
    struct nlattr *families = mnl_attr_nest_start(request.header, IFLA_AF_SPEC);
    struct nlattr *ipv6 = mnl_attr_nest_start(request.header, AF_INET6);
    mnl_attr_put_u8(request.header, IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE);
    mnl_attr_nest_end(request.header, ipv6);
    mnl_attr_nest_end(request.header, families);

    int status = netlink_exchange(socket, &request, NULL, NULL);
    return status == -EAFNOSUPPORT ? 0 : status;
}

static int set_port_options(struct mnl_socket *socket, int index)
{
    static const uint16_t switched_off[] = {IFLA_BRPORT_LEARNING, IFLA_BRPORT_UNICAST_FLOOD,
                                            IFLA_BRPORT_MCAST_FLOOD, IFLA_BRPORT_BCAST_FLOOD};
    struct netlink_request request;

    begin_link(&request, RTM_SETLINK, 0, index)->ifi_family = AF_BRIDGE;
    struct nlattr *options = mnl_attr_nest_start(request.header, IFLA_PROTINFO);
    mnl_attr_put_u8(request.header, IFLA_BRPORT_ISOLATED, 1);
    for (size_t i = 0; i < ARRAY_SIZE(switched_off); i++)
        mnl_attr_put_u8(request.header, switched_off[i], 0);
    mnl_attr_nest_end(request.header, options);
    return netlink_exchange(socket, &request, NULL, NULL);
}

int rtnl_join_bridge(struct mnl_socket *socket, int index, int bridge,
                     const struct mac_address *mac)
{
    struct netlink_request request;

    int status = rtnl_set_master(socket, index, bridge);
    if (status == 0)
        status = set_port_options(socket, index);
    if (status < 0)
        return status;

    struct ndmsg *entry = netlink_begin(&request, RTM_NEWNEIGH, REPLACE, sizeof(*entry));
    *entry = (struct ndmsg){
        .ndm_family = AF_BRIDGE,
        .ndm_ifindex = index,
        .ndm_state = NUD_NOARP,
        .ndm_flags = NTF_MASTER,
    };
    mnl_attr_put(request.header, NDA_LLADDR, sizeof(*mac), mac);
    return netlink_exchange(socket, &request, NULL, NULL);
}

int rtnl_set_down_in_group(struct mnl_socket *socket, int index, unsigned group)
{
    struct netlink_request request;

    begin_link(&request, RTM_NEWLINK, 0, index)->ifi_change = IFF_UP;
    mnl_attr_put_u32(request.header, IFLA_GROUP, group);
    return netlink_exchange(socket, &request, NULL, NULL);
}

int rtnl_delete_group(struct mnl_socket *socket, unsigned group)
{
    struct netlink_request request;

    begin_link(&request, RTM_DELLINK, 0, 0);
    mnl_attr_put_u32(request.header, IFLA_GROUP, group);
    int status = netlink_exchange(socket, &request, NULL, NULL);
    return status == -ENODEV ? 0 : status;
}

int rtnl_add_address(struct mnl_socket *socket, int index, uint32_t address)
{
    struct netlink_request request;
    struct ifaddrmsg *entry = netlink_begin(&request, RTM_NEWADDR, REPLACE, sizeof(*entry));

    *entry = (struct ifaddrmsg){
        .ifa_family = AF_INET, .ifa_prefixlen = 32, .ifa_index = (unsigned)index};
    mnl_attr_put_u32(request.header, IFA_LOCAL, htonl(address));
    mnl_attr_put_u32(request.header, IFA_ADDRESS, htonl(address));
    return netlink_exchange(socket, &request, NULL, NULL);
}

int rtnl_set_neighbour(struct mnl_socket *socket, int index, uint32_t address,
                       const struct mac_address *mac)
{
    struct netlink_request request;
    struct ndmsg *entry = netlink_begin(&request, mac ? RTM_NEWNEIGH : RTM_DELNEIGH,
                                        mac ? REPLACE : 0, sizeof(*entry));

    *entry =
        (struct ndmsg){.ndm_family = AF_INET, .ndm_ifindex = index, .ndm_state = NUD_PERMANENT};
    mnl_attr_put_u32(request.header, NDA_DST, htonl(address));
    if (mac)
        mnl_attr_put(request.header, NDA_LLADDR, sizeof(*mac), mac);
    return netlink_exchange(socket, &request, NULL, NULL);
}

static struct rtmsg *begin_route(struct netlink_request *request, bool present, int index)
{
    struct rtmsg *route = netlink_begin(request, present ? RTM_NEWROUTE : RTM_DELROUTE,
                                        present ? REPLACE : 0, sizeof(*route));

    *route = (struct rtmsg){
        .rtm_family = AF_INET,
        .rtm_table = RT_TABLE_MAIN,
        .rtm_protocol = RTPROT_STATIC,
        .rtm_type = RTN_UNICAST,
    };
    mnl_attr_put_u32(request->header, RTA_OIF, (uint32_t)index);
    return route;
}

int rtnl_set_host_route(struct mnl_socket *socket, int index, uint32_t address, bool present)
{
    struct netlink_request request;
    struct rtmsg *route = begin_route(&request, present, index);

    route->rtm_dst_len = 32;
    route->rtm_scope = RT_SCOPE_LINK;
    mnl_attr_put_u32(request.header, RTA_DST, htonl(address));
    return netlink_exchange(socket, &request, NULL, NULL);
}

int rtnl_add_default_route(struct mnl_socket *socket, int index, uint32_t gateway)
{
    struct netlink_request request;

    begin_route(&request, true, index)->rtm_flags = RTNH_F_ONLINK;
    mnl_attr_put_u32(request.header, RTA_GATEWAY, htonl(gateway));
    return netlink_exchange(socket, &request, NULL, NULL);
}

int rtnl_deliver_locally(struct mnl_socket *socket, const char *name)
{
    struct netlink_request request;
    struct rtmsg *route = begin_route(&request, true, LOOPBACK_INDEX);

    route->rtm_table = LOCAL_TABLE;
    route->rtm_type = RTN_LOCAL;
    route->rtm_scope = RT_SCOPE_HOST;
    int status = netlink_exchange(socket, &request, NULL, NULL);
    if (status < 0)
        return status;

    struct fib_rule_hdr *rule = netlink_begin(&request, RTM_NEWRULE, CREATE, sizeof(*rule));
    *rule = (struct fib_rule_hdr){.family = AF_INET, .table = LOCAL_TABLE, .action = FR_ACT_TO_TBL};
    mnl_attr_put_u32(request.header, FRA_PRIORITY, LOCAL_RULE_PRIORITY);
    mnl_attr_put_strz(request.header, FRA_IIFNAME, name);
    status = netlink_exchange(socket, &request, NULL, NULL);
    return status == -EEXIST ? 0 : status;
}

static void put_address(struct nlmsghdr *header, uint16_t type, uint32_t address)
{
    if (address != 0)
        mnl_attr_put_u32(header, type, htonl(address));
}

int rtnl_set_route(struct mnl_socket *socket, const struct ipv4_route *route, bool present)
{
    struct netlink_request request;
    struct rtmsg *header = begin_route(&request, present, route->link);

    header->rtm_type = route->type;
    header->rtm_table = route->table;
    header->rtm_dst_len = route->destination != 0 ? 32 : 0;
    if (route->gateway != 0)
        header->rtm_flags = RTNH_F_ONLINK;
    if (route->type == RTN_LOCAL)
        header->rtm_scope = RT_SCOPE_HOST;
    if (!present)
        header->rtm_scope = RT_SCOPE_NOWHERE; /* matches any */
    put_address(request.header, RTA_DST, route->destination);
    put_address(request.header, RTA_GATEWAY, route->gateway);
    put_address(request.header, RTA_PREFSRC, route->source);
    mnl_attr_put_u32(request.header, RTA_PRIORITY, route->metric);
    return netlink_exchange(socket, &request, NULL, NULL);
}

int rtnl_set_rule(struct mnl_socket *socket, uint32_t priority, uint32_t mark, uint8_t table,
                  bool present)
{
    struct netlink_request request;
    struct fib_rule_hdr *rule = netlink_begin(&request, present ? RTM_NEWRULE : RTM_DELRULE,
                                              present ? CREATE : 0, sizeof(*rule));

    *rule = (struct fib_rule_hdr){.family = AF_INET, .table = table, .action = FR_ACT_TO_TBL};
    mnl_attr_put_u32(request.header, FRA_PRIORITY, priority);
    if (mark != 0)
        mnl_attr_put_u32(request.header, FRA_FWMARK, mark);
    return netlink_exchange(socket, &request, NULL, NULL);
}
