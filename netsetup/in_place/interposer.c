#include "netsetup/in_place/interposer.h"

#include <linux/rtnetlink.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "netsetup/kernel/sysctl.h"
#include "netsetup/yard/namespace.h"

#define INNER_PREFIX "in"

enum {
    INWARD_TABLE = 101,
    /* rtnl_deliver_locally() puts each inner link's rule between these two. */
    MARK_RULE_PRIORITY = 10,
    LOCAL_RULE_PRIORITY = 200,
    GROUP_HAS_HAD_DEFAULT_ROUTE = 0x7072, /* of loopback, which is where the fact is stored */
};

/* A new namespace inherits some of the host's values, so every value that matters is set here. */
static const struct sysctl_setting sysctls[] = {
    {"ipv4/ip_forward", "1", false},
    {"ipv4/conf/default/forwarding", "1", false},
    {"ipv4/fwmark_reflect", "1", false}, /* so that resets and ICMP go back to the workload */
    {"ipv4/icmp_ratemask", "0", false},
    {"ipv4/conf/all/accept_local", "1", false}, /* the workload's addresses are local here */
    {"ipv4/conf/all/rp_filter", "0", false},
    {"ipv4/conf/default/rp_filter", "0", false},
    {"ipv4/conf/all/route_localnet", "0", false}, /* so that nobody can address a listener */
    {"ipv4/conf/default/route_localnet", "0", false},
    {"ipv4/conf/all/accept_source_route", "0", false},
    {"ipv4/conf/all/send_redirects", "0", false},
    {"ipv4/conf/default/send_redirects", "0", false},
    {"ipv4/conf/all/arp_ignore", "0", false},
    {"ipv4/conf/default/arp_ignore", "0", false},
    {"ipv4/conf/all/arp_filter", "0", false},
    {"ipv4/conf/default/arp_filter", "0", false},
    {"ipv4/conf/all/proxy_arp", "0", false},
    {"ipv4/conf/default/proxy_arp", "0", false},
    {"ipv6/conf/default/accept_dad", "0", true},
    {"ipv6/conf/default/accept_ra", "0", true},
};

struct interface_name interposer_inner_name(unsigned number)
{
    struct interface_name name;

    TEXT_FORMAT(name.text, INNER_PREFIX "%u", number);
    return name;
}

static int open_sockets(void *context)
{
    struct interposer *interposer = context;
    int status = netlink_open(&interposer->route, NETLINK_ROUTE, 0);

    if (status == 0)
        status = netlink_open(&interposer->filter, NETLINK_NETFILTER, 0);
    return status < 0 ? status : netlink_open(&interposer->link_events, NETLINK_ROUTE, RTMGRP_LINK);
}

static int set_sysctls(void *unused)
{
    (void)unused;
    return sysctl_apply(sysctls, ARRAY_SIZE(sysctls));
}

static int accept_any_segment(void *unused)
{
    (void)unused;
    return sysctl_apply(
        &(struct sysctl_setting){"netfilter/nf_conntrack_tcp_be_liberal", "1", false}, 1);
}

void interposer_relax_tracking(const struct interposer *interposer, const struct yard *yard)
{
    ignore_result(yard_run_in_namespace(yard, interposer->namespace, accept_any_segment, NULL));
}

/* The marks must be looked at before the table of local addresses, which normally comes first. */
static int set_up_routing(struct mnl_socket *route)
{
    const struct ipv4_route own = {RTN_LOCAL, RT_TABLE_LOCAL, INTERPOSER_ADDRESS,
                                   .link = LOOPBACK_INDEX};
    int status = rtnl_set_up(route, LOOPBACK_INDEX);

    if (status == 0)
        status = rtnl_set_route(route, &own, true);
    if (status == 0)
        status = rtnl_set_rule(route, MARK_RULE_PRIORITY, MARK_INWARD, INWARD_TABLE, true);
    if (status == 0)
        status = rtnl_set_rule(route, MARK_RULE_PRIORITY, MARK_OUTWARD, RT_TABLE_MAIN, true);
    if (status == 0)
        status = rtnl_set_rule(route, LOCAL_RULE_PRIORITY, 0, RT_TABLE_LOCAL, true);
    return status < 0 ? status : rtnl_set_rule(route, 0, 0, RT_TABLE_LOCAL, false);
}

int interposer_create(struct interposer *interposer, const struct yard *yard,
                      const struct pin_directory *pins, uint64_t cookie)
{
    *interposer = (struct interposer){.cookie = cookie, .namespace = namespace_create(yard)};

    int status = MIN(interposer->namespace, 0);
    if (status == 0)
        status = yard_run_in_namespace(yard, interposer->namespace, open_sockets, interposer);
    if (status == 0)
        status = yard_run_in_namespace(yard, interposer->namespace, set_sysctls, NULL);
    if (status == 0)
        status = set_up_routing(interposer->route);
    return status < 0 ? status : pins_add(pins, cookie, interposer->namespace);
}

int interposer_reopen(struct interposer *interposer, const struct yard *yard,
                      const struct pin_directory *pins, uint64_t cookie)
{
    *interposer =
        (struct interposer){.cookie = cookie, .namespace = pins_open_namespace(pins, cookie)};
    if (interposer->namespace < 0)
        return interposer->namespace;
    return yard_run_in_namespace(yard, interposer->namespace, open_sockets, interposer);
}

void interposer_close(struct interposer *interposer)
{
    interposer_wait(interposer);
    netlink_close(&interposer->route);
    netlink_close(&interposer->filter);
    netlink_close(&interposer->link_events);
    fd_close(&interposer->namespace);
}

static void note_link(void *context, const struct link_info *link)
{
    struct interposer *interposer = context;
    const unsigned outer = (unsigned)(link->index - OUTER_INDEX_BASE);
    struct slice name = slice_of(link->name);
    uint64_t inner;

    if (link->index == LOOPBACK_INDEX) {
        interposer->has_had_default_route = link->group == GROUP_HAS_HAD_DEFAULT_ROUTE;
    } else if (outer < LINK_NUMBERS) {
        interposer->outer_links |= 1U << outer;
        interposer->unrouted_links |= link->group == GROUP_OUTER ? 0 : 1U << outer;
    } else if (slice_strip_prefix(&name, INNER_PREFIX) &&
               slice_to_number(name, 10, LINK_NUMBERS - 1, &inner) == 0) {
        interposer->inner_links |= 1U << inner;
    }
}

int interposer_refresh(struct interposer *interposer)
{
    interposer_wait(interposer);
    interposer->inner_links = interposer->outer_links = interposer->unrouted_links = 0;
    return rtnl_list_links(interposer->route, note_link, interposer);
}

int interposer_connect_inner(struct interposer *interposer, unsigned number,
                             const struct mac_address *mac, const uint32_t *addresses, size_t count)
{
    struct mnl_socket *route = interposer->route;
    const struct interface_name name = interposer_inner_name(number);
    const int index = rtnl_find_link(route, name.text);
    /* The default route serves any other source address, such as that of a VM without NAT. */
    struct ipv4_route inward = {RTN_UNICAST,       INWARD_TABLE,       0,     index,
                                WORKLOAD_NEXT_HOP, INTERPOSER_ADDRESS, number};
    int status = index < 0 ? index : rtnl_set_no_ipv6_address(route, index);

    if (status == 0)
        status = rtnl_deliver_locally(route, name.text);
    if (status == 0)
        status = rtnl_set_up(route, index);
    if (status == 0)
        status = rtnl_set_neighbour(route, index, WORKLOAD_NEXT_HOP, mac);
    if (status == 0)
        status = rtnl_set_route(route, &inward, true);
    for (size_t i = 0; status == 0 && i < count; i++) {
        inward.destination = addresses[i];
        status = rtnl_add_address(route, index, addresses[i]);
        if (status == 0)
            status = rtnl_set_route(route, &inward, true);
    }
    return status;
}

int interposer_note_default_route(struct interposer *interposer)
{
    interposer->has_had_default_route = true;
    return rtnl_set_group(interposer->route, LOOPBACK_INDEX, GROUP_HAS_HAD_DEFAULT_ROUTE);
}

/* A physical link cannot be deleted. The kernel returns it to the host with the namespace's end. */
static int delete_unused_links(void *context)
{
    const struct interposer *interposer = context;
    const uint32_t unused = interposer->outer_links & ~interposer->inner_links;
    int status = 0;

    for (int number = 0; number < LINK_NUMBERS; number++)
        if ((unused >> number & 1) && rtnl_delete(interposer->route, OUTER_INDEX_BASE + number) < 0)
            status = rtnl_set_down(interposer->route, OUTER_INDEX_BASE + number);
    return status == -ENODEV ? 0 : status;
}

int interposer_delete_unused_links(struct interposer *interposer)
{
    const int status = interposer_refresh(interposer);

    if (status == 0 && (interposer->outer_links & ~interposer->inner_links))
        interposer_start_job(interposer, delete_unused_links, NULL, interposer);
    return status;
}

static void *run_job(void *context)
{
    struct interposer_job *job = context;

    job->status = job->work(job->context);
    job->is_done = true;
    return NULL;
}

void interposer_start_job(struct interposer *interposer, int (*work)(void *context),
                          void (*release)(void *context), void *context)
{
    struct interposer_job *job = &interposer->job;

    interposer_wait(interposer);
    *job = (struct interposer_job){.work = work, .release = release, .context = context};
    job->is_started = pthread_create(&job->thread, NULL, run_job, job) == 0;
    if (!job->is_started)
        run_job(job);
}

bool interposer_is_busy(const struct interposer *interposer)
{
    return interposer->job.is_started && !interposer->job.is_done;
}

void interposer_wait(struct interposer *interposer)
{
    struct interposer_job *job = &interposer->job;

    if (job->is_started)
        pthread_join(job->thread, NULL);
    if (job->status < 0)
        log_line("cannot change the links of an attached namespace: %s", strerror(-job->status));
    if (job->release)
        job->release(job->context);
    *job = (struct interposer_job){0};
}
