#include "microvm/agent/system/network.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <net/route.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

#define LINK "eth0"

static struct sockaddr ipv4(uint32_t address)
{
    union {
        struct sockaddr_in v4;
        struct sockaddr any;
    } both = {.v4 = {.sin_family = AF_INET, .sin_addr = {htonl(address)}}};
    return both.any;
}

/* With a /32 mask, all traffic goes to the gateway, even traffic for another sandbox. */
static bool configure_link(int control, const struct guest_network *network)
{
    const struct rtentry to_gateway = {
        .rt_dst = ipv4(network->gateway),
        .rt_genmask = ipv4(UINT32_MAX),
        .rt_flags = RTF_UP | RTF_HOST,
        .rt_dev = (char *)LINK,
    };
    const struct rtentry to_all = {
        .rt_dst = ipv4(0),
        .rt_genmask = ipv4(0),
        .rt_gateway = ipv4(network->gateway),
        .rt_flags = RTF_UP | RTF_GATEWAY,
    };
    struct arpreq neighbour = {
        .arp_pa = ipv4(network->gateway),
        .arp_ha = {.sa_family = ARPHRD_ETHER},
        .arp_flags = ATF_COM | ATF_PERM,
        .arp_dev = LINK,
    };
    struct ifreq address = {.ifr_name = LINK, .ifr_addr = ipv4(network->address)};
    struct ifreq mask = {.ifr_name = LINK, .ifr_netmask = ipv4(UINT32_MAX)};
    struct ifreq mac = {.ifr_name = LINK, .ifr_hwaddr = {.sa_family = ARPHRD_ETHER}};
    struct ifreq link_down = {.ifr_name = LINK};
    struct ifreq link_up = {.ifr_name = LINK, .ifr_flags = IFF_UP | IFF_MULTICAST};
    struct ifreq loopback_up = {.ifr_name = "lo", .ifr_flags = IFF_UP};

    slice_copy(network->gateway_mac, neighbour.arp_ha.sa_data, sizeof(neighbour.arp_ha.sa_data));
    slice_copy(network->mac, mac.ifr_hwaddr.sa_data, sizeof(mac.ifr_hwaddr.sa_data));
    return ioctl(control, SIOCSIFFLAGS, &loopback_up) == 0 &&
           ioctl(control, SIOCSIFFLAGS, &link_down) == 0 &&
           ioctl(control, SIOCSIFHWADDR, &mac) == 0 && ioctl(control, SIOCSIFADDR, &address) == 0 &&
           ioctl(control, SIOCSIFNETMASK, &mask) == 0 &&
           ioctl(control, SIOCSIFFLAGS, &link_up) == 0 &&
           ioctl(control, SIOCADDRT, &to_gateway) == 0 && ioctl(control, SIOCADDRT, &to_all) == 0 &&
           ioctl(control, SIOCSARP, &neighbour) == 0;
}

/* Failures to write are ignored: the disk may be full, or the guest may have replaced the files. */
int network_set_name(struct slice name, struct error *error)
{
    char hosts[256], hostname[128];

    TEXT_FORMAT(hosts, "127.0.0.1 localhost\n::1 localhost\n127.0.1.1 %.*s\n", SLICE_ARGS(name));
    TEXT_FORMAT(hostname, "%.*s\n", SLICE_ARGS(name));
    ignore_result(file_write(AT_FDCWD, "/etc/hosts", slice_of(hosts), 0644));
    ignore_result(file_write(AT_FDCWD, "/etc/hostname", slice_of(hostname), 0644));
    return sethostname(name.data, name.size) < 0 ? FAIL_ERRNO(error, "cannot set the name") : 0;
}

int network_configure(const struct guest_network *network, struct error *error)
{
    CLEANUP(fd_close) int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    /* Otherwise the kernel's own IPv6 solicitations would be logged as denials. */
    ignore_result(
        file_write(AT_FDCWD, "/proc/sys/net/ipv6/conf/" LINK "/disable_ipv6", SLICE("1"), 0644));
    return configure_link(control, network) ? 0 : FAIL_ERRNO(error, "cannot configure " LINK);
}
