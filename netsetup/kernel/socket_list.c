#include "netsetup/kernel/socket_list.h"

#include <linux/sock_diag.h>
#include <netinet/in.h>

struct socket_visit {
    uint8_t protocol;
    socket_visitor *visit;
    void *context;
};

/* An IPv6 socket that carries IPv4 has mapped addresses. */
static uint32_t read_ipv4(uint8_t family, const uint32_t *words)
{
    if (family == AF_INET)
        return ntohl(words[0]);
    return words[0] == 0 && words[1] == 0 && words[2] == htonl(0xffff) ? ntohl(words[3]) : 0;
}

static int visit_socket(const struct nlmsghdr *message, void *context)
{
    const struct socket_visit *visit = context;
    const struct inet_diag_msg *found = mnl_nlmsg_get_payload(message);
    const struct listed_socket listed = {
        .family = found->idiag_family,
        .protocol = visit->protocol,
        .address = read_ipv4(found->idiag_family, found->id.idiag_src),
        .peer_address = read_ipv4(found->idiag_family, found->id.idiag_dst),
        .port = ntohs(found->id.idiag_sport),
        .peer_port = ntohs(found->id.idiag_dport),
        .id = found->id,
    };

    visit->visit(visit->context, &listed);
    return MNL_CB_OK;
}

int socket_list_visit(struct mnl_socket *socket, uint8_t protocol, uint32_t states,
                      socket_visitor *visit, void *context)
{
    static const uint8_t families[] = {AF_INET, AF_INET6};
    struct netlink_request request;
    int status = 0;

    for (size_t i = 0; status == 0 && i < ARRAY_SIZE(families); i++) {
        struct inet_diag_req_v2 *query =
            netlink_begin(&request, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, sizeof(*query));

        *query = (struct inet_diag_req_v2){
            .sdiag_family = families[i], .sdiag_protocol = protocol, .idiag_states = states};
        status = netlink_exchange(socket, &request, visit_socket,
                                  &(struct socket_visit){protocol, visit, context});
    }
    return status;
}

int socket_list_abort(struct mnl_socket *socket, const struct listed_socket *target)
{
    struct netlink_request request;
    struct inet_diag_req_v2 *query = netlink_begin(&request, SOCK_DESTROY, 0, sizeof(*query));

    *query = (struct inet_diag_req_v2){
        .sdiag_family = target->family, .sdiag_protocol = target->protocol, .id = target->id};
    return netlink_exchange(socket, &request, NULL, NULL);
}
