#include "netsetup/kernel/link_settings.h"

#include <arpa/inet.h>
#include <linux/rtnetlink.h>

enum {
    PATHS_MAX = 16, /* of one route */
    OTHER_TABLE_METRIC = 1 << 20,
};

/* The links over which a route leads. */
struct route_paths {
    size_t count;
    int links[PATHS_MAX];
    size_t offsets[PATHS_MAX]; /* of each `struct rtnexthop` in RTA_MULTIPATH */
};

static const struct nlmsghdr *next_of_type(const struct link_settings *settings, uint16_t type,
                                           const struct nlmsghdr *previous)
{
    const struct slice all = buffer_slice(&settings->messages);
    size_t offset =
        previous ? (size_t)((const char *)mnl_nlmsg_get_payload_tail(previous) - all.data) : 0;

    while (offset < all.size) {
        const struct nlmsghdr *message = (const void *)(all.data + offset);
        if (message->nlmsg_type == type)
            return message;
        offset += MNL_ALIGN(message->nlmsg_len);
    }
    return NULL;
}

#define MESSAGES_EACH(message, settings, type)                                                     \
    for (const struct nlmsghdr *(message) = NULL;                                                  \
         ((message) = next_of_type(settings, type, message));)

static bool is_ip(uint8_t family)
{
    return family == AF_INET || family == AF_INET6;
}

/* Leaves out what the kernel learns, or makes by itself for every link. */
static bool is_worth_keeping(const struct nlmsghdr *message)
{
    const struct ifaddrmsg *address = mnl_nlmsg_get_payload(message);
    const struct rtmsg *route = mnl_nlmsg_get_payload(message);
    const struct ndmsg *neighbour = mnl_nlmsg_get_payload(message);

    switch (message->nlmsg_type) {
    case RTM_NEWADDR:
        return address->ifa_family == AF_INET ||
               (address->ifa_family == AF_INET6 && address->ifa_scope != RT_SCOPE_LINK);
    case RTM_NEWROUTE:
        return is_ip(route->rtm_family) && route->rtm_type == RTN_UNICAST &&
               !(route->rtm_flags & RTM_F_CLONED);
    default:
        return is_ip(neighbour->ndm_family) && (neighbour->ndm_state & NUD_PERMANENT);
    }
}

static int keep_message(const struct nlmsghdr *message, void *settings)
{
    if (is_worth_keeping(message))
        buffer_add(&((struct link_settings *)settings)->messages,
                   (struct slice){(const char *)message, MNL_ALIGN(message->nlmsg_len)});
    return MNL_CB_OK;
}

int link_settings_read(struct link_settings *settings, struct mnl_socket *socket)
{
    static const uint16_t dumps[] = {RTM_GETADDR, RTM_GETROUTE, RTM_GETNEIGH};
    struct netlink_request request;
    int status = 0;

    settings->messages = BUFFER_UP_TO(LINK_SETTINGS_MAX);
    for (size_t i = 0; status == 0 && i < ARRAY_SIZE(dumps); i++) {
        netlink_begin(&request, dumps[i], NLM_F_DUMP, sizeof(struct rtgenmsg));
        status = netlink_exchange(socket, &request, keep_message, settings);
    }
    return settings->messages.failed ? -E2BIG : status;
}

void link_settings_free(struct link_settings *settings)
{
    buffer_free(&settings->messages);
}

static const struct nlattr *route_attribute(const struct nlmsghdr *message, uint16_t type)
{
    return netlink_find_attribute(message, sizeof(struct rtmsg), type);
}

static struct route_paths list_paths(const struct nlmsghdr *message)
{
    const struct nlattr *link = route_attribute(message, RTA_OIF),
                        *several = route_attribute(message, RTA_MULTIPATH);
    const size_t size = several ? mnl_attr_get_payload_len(several) : 0;
    struct route_paths paths = {0};
    struct rtnexthop path;

    if (link && !several)
        paths.links[paths.count++] = (int)mnl_attr_get_u32(link);
    for (size_t offset = 0; offset + sizeof(path) <= size && paths.count < PATHS_MAX;) {
        memcpy(&path, (const char *)mnl_attr_get_payload(several) + offset, sizeof(path));
        paths.offsets[paths.count] = offset;
        paths.links[paths.count++] = path.rtnh_ifindex;
        offset += MAX((size_t)RTNH_ALIGN(path.rtnh_len), sizeof(path));
    }
    return paths;
}

static bool leads_over(const struct nlmsghdr *route, int index)
{
    const struct route_paths paths = list_paths(route);

    for (size_t i = 0; i < paths.count; i++)
        if (paths.links[i] == index)
            return true;
    return false;
}

bool link_settings_has_default_route(const struct link_settings *settings, int index)
{
    MESSAGES_EACH(message, settings, RTM_NEWROUTE) {
        const struct rtmsg *route = mnl_nlmsg_get_payload(message);
        if (route->rtm_family == AF_INET && route->rtm_dst_len <= 1 && leads_over(message, index))
            return true;
    }
    return false;
}

bool link_settings_has_ipv4(const struct link_settings *settings, uint32_t address)
{
    MESSAGES_EACH(message, settings, RTM_NEWADDR) {
        const struct nlattr *own =
            netlink_find_attribute(message, sizeof(struct ifaddrmsg), IFA_LOCAL);
        if (own && mnl_attr_get_payload_len(own) == sizeof(address) &&
            mnl_attr_get_u32(own) == htonl(address))
            return true;
    }
    return false;
}

int link_settings_list_ipv4(const struct link_settings *settings, int index, uint32_t *addresses,
                            size_t capacity)
{
    size_t count = 0;

    MESSAGES_EACH(message, settings, RTM_NEWADDR) {
        const struct ifaddrmsg *address = mnl_nlmsg_get_payload(message);
        const struct nlattr *own = netlink_find_attribute(message, sizeof(*address), IFA_LOCAL);
        if (address->ifa_family != AF_INET || (int)address->ifa_index != index || !own)
            continue;
        if (count == capacity)
            return -E2BIG;
        addresses[count++] = ntohl(mnl_attr_get_u32(own));
    }
    return (int)count;
}

/* Starts a request that is a copy of `message`, with only the attributes whose bit is in `kept`. */
static void *begin_copy(struct netlink_request *request, const struct nlmsghdr *message,
                        size_t header_size, uint32_t kept)
{
    void *header =
        netlink_begin(request, message->nlmsg_type, NLM_F_CREATE | NLM_F_APPEND, header_size);
    const size_t room = sizeof(request->storage) - 64; /* the caller adds a few numbers */
    const struct nlattr *attribute;

    memcpy(header, mnl_nlmsg_get_payload(message), header_size);
    mnl_attr_for_each(attribute, message, header_size)
        if (mnl_attr_get_type(attribute) < 32 && (kept >> mnl_attr_get_type(attribute) & 1) &&
            !mnl_attr_put_check(request->header, room, attribute->nla_type,
                                mnl_attr_get_payload_len(attribute),
                                mnl_attr_get_payload(attribute)))
            return NULL;
    return header;
}

static int send_copy(struct mnl_socket *socket, struct netlink_request *request)
{
    const int status = netlink_exchange(socket, request, NULL, NULL);
    return status == -EEXIST ? 0 : status;
}

/* The ptp plugin, for one, deletes the route that the kernel adds for an address's subnet. */
static bool has_subnet_route(const struct link_settings *settings, const struct ifaddrmsg *address)
{
    MESSAGES_EACH(message, settings, RTM_NEWROUTE) {
        const struct rtmsg *route = mnl_nlmsg_get_payload(message);
        if (route->rtm_protocol == RTPROT_KERNEL && route->rtm_family == address->ifa_family &&
            route->rtm_dst_len == address->ifa_prefixlen &&
            leads_over(message, (int)address->ifa_index))
            return true;
    }
    return address->ifa_family == AF_INET && address->ifa_prefixlen == 32;
}

int link_settings_copy_addresses(const struct link_settings *settings, struct mnl_socket *socket,
                                 struct link_mapping link, int family)
{
    struct netlink_request request;

    MESSAGES_EACH(message, settings, RTM_NEWADDR) {
        const struct ifaddrmsg *address = mnl_nlmsg_get_payload(message);
        if ((int)address->ifa_index != link.from || address->ifa_family != family)
            continue;

        struct ifaddrmsg *copy =
            begin_copy(&request, message, sizeof(*copy),
                       1U << IFA_ADDRESS | 1U << IFA_LOCAL | 1U << IFA_BROADCAST);
        if (!copy)
            return -E2BIG;
        copy->ifa_index = (unsigned)link.to;
        mnl_attr_put_u32(request.header, IFA_FLAGS,
                         (family == AF_INET6 ? IFA_F_NODAD : 0) |
                             (has_subnet_route(settings, address) ? 0 : IFA_F_NOPREFIXROUTE));

        const int status = send_copy(socket, &request);
        if (status < 0)
            return status;
    }
    return 0;
}

int link_settings_copy_neighbours(const struct link_settings *settings, struct mnl_socket *socket,
                                  struct link_mapping link)
{
    struct netlink_request request;

    MESSAGES_EACH(message, settings, RTM_NEWNEIGH) {
        if (((const struct ndmsg *)mnl_nlmsg_get_payload(message))->ndm_ifindex != link.from)
            continue;

        struct ndmsg *copy =
            begin_copy(&request, message, sizeof(*copy), 1U << NDA_DST | 1U << NDA_LLADDR);
        if (!copy)
            return -E2BIG;
        copy->ndm_ifindex = link.to;
        request.header->nlmsg_flags |= NLM_F_REPLACE;

        const int status = send_copy(socket, &request);
        if (status < 0)
            return status;
    }
    return 0;
}

int link_settings_fix_ipv6_routers(const struct link_settings *settings, struct mnl_socket *socket,
                                   struct link_mapping link, const struct mac_address *mac)
{
    struct netlink_request request;

    MESSAGES_EACH(message, settings, RTM_NEWROUTE) {
        const struct rtmsg *route = mnl_nlmsg_get_payload(message);
        const struct nlattr *router = route_attribute(message, RTA_GATEWAY);
        if (route->rtm_family != AF_INET6 || !router || !leads_over(message, link.from))
            continue;

        struct ndmsg *entry =
            netlink_begin(&request, RTM_NEWNEIGH, NLM_F_CREATE | NLM_F_REPLACE, sizeof(*entry));
        *entry = (struct ndmsg){
            .ndm_family = AF_INET6, .ndm_ifindex = link.to, .ndm_state = NUD_PERMANENT};
        mnl_attr_put(request.header, NDA_DST, mnl_attr_get_payload_len(router),
                     mnl_attr_get_payload(router));
        mnl_attr_put(request.header, NDA_LLADDR, sizeof(*mac), mac);

        const int status = send_copy(socket, &request);
        if (status < 0)
            return status;
    }
    return 0;
}

/* Returns false if a path leads over a link that is not among `links`. */
static bool map_paths(struct route_paths *paths, const struct link_mapping *links, size_t count)
{
    for (size_t i = 0; i < paths->count; i++) {
        size_t found = 0;
        while (found < count && links[found].from != paths->links[i])
            found++;
        if (found == count)
            return false;
        paths->links[i] = links[found].to;
    }
    return paths->count > 0;
}

/* The kernel refuses the flags with which it reports a path's state. */
static void write_paths(struct nlmsghdr *copy, const struct route_paths *paths)
{
    const struct nlattr *several = route_attribute(copy, RTA_MULTIPATH);

    ((struct rtmsg *)mnl_nlmsg_get_payload(copy))->rtm_flags &= RTNH_F_ONLINK;
    if (!several)
        mnl_attr_put_u32(copy, RTA_OIF, (uint32_t)paths->links[0]);
    for (size_t i = 0; several && i < paths->count; i++) {
        struct rtnexthop *path =
            (void *)((char *)mnl_attr_get_payload(several) + paths->offsets[i]);
        path->rtnh_ifindex = paths->links[i];
        path->rtnh_flags &= RTNH_F_ONLINK;
    }
}

/* The route's own source if its link has that address, and otherwise the link's primary one. */
static uint32_t choose_source(const struct link_settings *settings, const struct nlmsghdr *message)
{
    const struct nlattr *preferred = route_attribute(message, RTA_PREFSRC);
    uint32_t addresses[LINK_ADDRESSES_MAX];
    const int count = link_settings_list_ipv4(settings, list_paths(message).links[0], addresses,
                                              ARRAY_SIZE(addresses));

    for (int i = 0; preferred && i < count; i++)
        if (htonl(addresses[i]) == mnl_attr_get_u32(preferred))
            return addresses[i];
    return count > 0 ? addresses[0] : 0;
}

static void put_in_main_table(const struct link_settings *settings, const struct nlmsghdr *message,
                              struct nlmsghdr *copy)
{
    struct rtmsg *route = mnl_nlmsg_get_payload(copy);
    const struct nlattr *metric = route_attribute(message, RTA_PRIORITY);
    const uint32_t source = route->rtm_family == AF_INET ? choose_source(settings, message) : 0;

    mnl_attr_put_u32(copy, RTA_PRIORITY,
                     (metric ? mnl_attr_get_u32(metric) : 0) +
                         (route->rtm_table == RT_TABLE_MAIN ? 0 : OTHER_TABLE_METRIC));
    route->rtm_table = RT_TABLE_MAIN;
    if (source != 0)
        mnl_attr_put_u32(copy, RTA_PREFSRC, htonl(source));
}

static int copy_route(const struct link_settings *settings, struct mnl_socket *socket,
                      const struct nlmsghdr *message, const struct route_paths *paths,
                      enum route_copy how)
{
    const uint32_t always = 1U << RTA_DST | 1U << RTA_SRC | 1U << RTA_GATEWAY | 1U << RTA_VIA |
                            1U << RTA_METRICS | 1U << RTA_MULTIPATH | 1U << RTA_PREF,
                   placement = 1U << RTA_TABLE | 1U << RTA_PRIORITY | 1U << RTA_PREFSRC;
    struct netlink_request request;

    if (!begin_copy(&request, message, sizeof(struct rtmsg),
                    how == ROUTES_AS_THEY_WERE ? always | placement : always))
        return -E2BIG;
    write_paths(request.header, paths);
    if (how == ROUTES_INTO_MAIN_TABLE)
        put_in_main_table(settings, message, request.header);
    return send_copy(socket, &request);
}

static bool names_a_router(const struct nlmsghdr *route)
{
    return route_attribute(route, RTA_GATEWAY) || route_attribute(route, RTA_VIA) ||
           route_attribute(route, RTA_MULTIPATH);
}

/* The first pass adds the routes by which the routers of the second are reached. */
int link_settings_copy_routes(const struct link_settings *settings, struct mnl_socket *socket,
                              const struct link_mapping *links, size_t count, enum route_copy how)
{
    for (unsigned pass = 0; pass < 2; pass++) {
        MESSAGES_EACH(message, settings, RTM_NEWROUTE) {
            const struct rtmsg *route = mnl_nlmsg_get_payload(message);
            struct route_paths paths = list_paths(message);
            const bool comes_with_address =
                route->rtm_family == AF_INET6 && route->rtm_protocol == RTPROT_KERNEL;

            if (names_a_router(message) != (pass == 1) || comes_with_address ||
                !map_paths(&paths, links, count))
                continue;

            const int status = copy_route(settings, socket, message, &paths, how);
            if (status < 0)
                return status;
        }
    }
    return 0;
}
