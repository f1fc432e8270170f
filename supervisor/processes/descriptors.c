#include "supervisor/processes/descriptors.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/package/advisory.h"
#include "supervisor/settings/store.h"
#include "supervisor/state/directory.h"

/* Opening a device could have effects of its own. */
static int open_plain_file(const char *path, off_t size_max)
{
    struct stat facts;

    return stat(path, &facts) == 0 && S_ISREG(facts.st_mode) && facts.st_size <= size_max
               ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)
               : -1;
}

void supplies_send_secrets_file(struct child *keyd, const struct file_message *request)
{
    CLEANUP(fd_close) int fd = open_plain_file(request->path, (off_t)2 * SECRET_VALUE_MAX);

    channel_send_with(&keyd->channel, MESSAGE_FILE, request, &fd, 1);
}

void supplies_send_advisories(struct child *pkgcache, uint64_t feed)
{
    static const char *const places[] = {"%s/%s/all.zip", "%s/%s.zip", "%s/all.zip", "%s"};
    const char *source = pkgcache->supervisor->settings.config.advisories.path;
    CLEANUP(fd_close) int fd = -1;
    char path[PATH_MAX];

    for (size_t i = 0; fd < 0 && source[0] && i < ARRAY_SIZE(places); i++)
        if (TEXT_FORMAT(path, places[i], source, feed_name(feed % FEED_COUNT)))
            fd = open_plain_file(path, INT64_MAX);
    channel_send_with(&pkgcache->channel, MESSAGE_ADVISORIES, &feed, &fd, 1);
}

static int settings_for(const struct child *child)
{
    const struct supervisor *supervisor = child->supervisor;
    return child->role == ROLE_PKGCACHE ? supervisor->sealed_credentials
                                        : supervisor->sealed_settings;
}

void supplies_send_settings(struct child *child)
{
    const int settings = settings_for(child);

    channel_send_with(&child->channel, MESSAGE_SETTINGS, NULL, &settings, 1);
}

static void add_own_descriptors(const struct child *child, int *descriptors)
{
    const struct supervisor *supervisor = child->supervisor;

    for (size_t i = HELLO_EXTRA; i < HELLO_DESCRIPTOR_COUNT; i++)
        descriptors[i] = -1;
    if (child->role == ROLE_DNSD && yard_is_open(&supervisor->yard)) {
        descriptors[HELLO_EXTRA] = mnl_socket_get_fd(supervisor->packet_logs[child->index]);
        descriptors[HELLO_FRAMES] = supervisor->frames;
    }
    if (child->role == ROLE_DNSD && child->index == 0) {
        descriptors[HELLO_LISTEN_TCP] = supervisor->dns_tcp_door;
        descriptors[HELLO_LISTEN_UDP] = supervisor->dns_udp_door;
    }
    if (child->role == ROLE_PROXYD || child->role == ROLE_KEYD || child->role == ROLE_CONTROL ||
        child->role == ROLE_READER)
        descriptors[HELLO_TRUST] = supervisor->trust_directory;
    if (child->role == ROLE_KEYD)
        descriptors[HELLO_EXTRA] = supervisor->secrets;
    if (child->role == ROLE_PKGCACHE)
        descriptors[HELLO_EXTRA] = supervisor->promises_to_read;
    if (child->role == ROLE_PROXYD && child->index == 0)
        descriptors[HELLO_LISTEN_TCP] = supervisor->proxy_door;
    if (child->role == ROLE_CONTROL) {
        descriptors[HELLO_EXTRA] = supervisor->api_listener;
        descriptors[HELLO_SHARED] = supervisor->images_directory;
        descriptors[HELLO_LIBRARY] = supervisor->sealed_library;
        descriptors[HELLO_LISTEN_TCP] = supervisor->api_door;
    }
}

int supplies_send_hello(struct child *child)
{
    struct supervisor *supervisor = child->supervisor;
    const struct hello_message hello = {child->index, supervisor->exit_when_idle};
    bool records = role_describe(child->role)->ring_size > 0;
    CLEANUP(fd_close) int home = state_open_home(supervisor, child->role);
    CLEANUP(fd_close)
    int ring = records ? state_open_ring(supervisor, child->role, child->index) : -1;
    const bool exports = child->role == ROLE_EXPORTER;
    CLEANUP(fd_close) int own_settings = exports ? settings_seal_for(supervisor, child->role) : -1;
    CLEANUP(fd_close) int log = exports ? state_open_home(supervisor, ROLE_AUDITD) : -1;
    int descriptors[HELLO_DESCRIPTOR_COUNT] = {
        [HELLO_SETTINGS] = exports ? own_settings : settings_for(child),
        [HELLO_HOME] = home,
        [HELLO_RING] = child->role == ROLE_AUDITD ? supervisor->rings_directory : ring,
        [HELLO_DOORBELL] = records || child->role == ROLE_AUDITD ? supervisor->doorbell : -1,
    };

    if (home < 0 || (records && ring < 0))
        return home < 0 ? home : ring;
    add_own_descriptors(child, descriptors);
    if (exports)
        descriptors[HELLO_SHARED] = log;
    return channel_send_with(&child->channel, MESSAGE_HELLO, &hello, descriptors,
                             ARRAY_SIZE(descriptors));
}
