#include "cli/runtime/engine_network.h"

#include <fcntl.h>
#include <mntent.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/net/address.h"

#define RESOLV_CONF "/etc/resolv.conf"
#define RESOLV_CONF_MAX (64 * KIB)
#define OWN_NAMESPACE "/proc/thread-self/ns/net"

static int check_namespace(const json_t *config, struct error *error)
{
    const json_t *namespaces = json_object_get(json_object_get(config, "linux"), "namespaces"),
                 *each;
    size_t i;

    json_array_foreach(namespaces, i, each)
        if (strcmp(json_text(each, "type"), "network") == 0 && !json_text(each, "path")[0])
            return 0;
    return FAIL(error, -EINVAL,
                "a governed container needs a network namespace of its own, so it cannot use the "
                "host's network or another container's");
}

/*
 * Docker adds the links in a `prestart` hook, until release 28. Some runtimes run those hooks
 * during `start`, which is after the attach. All run `createRuntime` hooks during `create`.
 */
static int advance_hooks(const json_t *config, struct error *error)
{
    json_t *hooks = json_object_get(config, "hooks"), *early = json_object_get(hooks, "prestart"),
           *later = json_object_get(hooks, "createRuntime");

    if (!json_is_array(early))
        return 0;
    if ((json_is_array(later) && json_array_extend(early, later) < 0) ||
        json_object_set(hooks, "createRuntime", early) < 0)
        return FAIL_MEMORY(error);
    json_object_del(hooks, "prestart");
    return 0;
}

/* Keeps the search list and the options. */
static int replace_resolv_conf(const struct oci_bundle *bundle, uint32_t resolver,
                               struct error *error)
{
    CLEANUP(buffer_free)
    struct buffer own = BUFFER_UP_TO(RESOLV_CONF_MAX), text = BUFFER_UP_TO(2 * RESOLV_CONF_MAX);
    CLEANUP(fd_close) int fd = bundle_open_in_container(bundle, RESOLV_CONF);
    json_t *mounts = json_object_get(bundle->config, "mounts");

    if (fd >= 0 && fd_read_all(fd, &own) < 0)
        buffer_clear(&own);
    buffer_format(&text, "nameserver %s\n", ipv4_format(resolver).text);
    for (struct slice rest = buffer_slice(&own), line; slice_next(&rest, '\n', &line);) {
        struct slice words = line, keyword;
        if (slice_next_word(&words, &keyword) && slice_is_among(keyword, "search domain options"))
            buffer_format(&text, "%.*s\n", SLICE_ARGS(line));
    }
    for (size_t i = json_array_size(mounts); i-- > 0;)
        if (strcmp(json_text(json_array_get(mounts, i), "destination"), RESOLV_CONF) == 0)
            json_array_remove(mounts, i);

    const int status = bundle_write(bundle, "resolv.conf", buffer_slice(&text), error);
    return status < 0 ? status
                      : bundle_mount(bundle, "resolv.conf", RESOLV_CONF, OVER_VOLUMES, error);
}

int engine_network_prepare(const struct oci_bundle *bundle, uint32_t resolver, struct error *error)
{
    int status = check_namespace(bundle->config, error);

    if (status == 0)
        status = advance_hooks(bundle->config, error);
    return status < 0 ? status : replace_resolv_conf(bundle, resolver, error);
}

static bool is_same_namespace(int namespace, const char *path)
{
    struct stat wanted, found;
    return fstat(namespace, &wanted) == 0 && stat(path, &found) == 0 &&
           wanted.st_dev == found.st_dev && wanted.st_ino == found.st_ino;
}

/* The path stays a mount, because the engine unmounts it when the container stops. */
static int replace_mount(const char *path)
{
    if (unshare(CLONE_NEWNET) < 0 || umount2(path, MNT_DETACH) < 0 ||
        mount(OWN_NAMESPACE, path, NULL, MS_BIND, NULL) < 0)
        return errno_code();
    return 0;
}

static int replace_mounts(int namespace)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    int status = 0;

    if (!table)
        return errno_code();
    for (const struct mntent *each; status == 0 && (each = getmntent(table));)
        if (strcmp(each->mnt_type, "nsfs") == 0 && is_same_namespace(namespace, each->mnt_dir))
            status = replace_mount(each->mnt_dir);
    endmntent(table);
    return status;
}

int engine_network_bar_new_links(const char *namespace_path, struct error *error)
{
    CLEANUP(fd_close) int home = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);
    CLEANUP(fd_close) int namespace = open(namespace_path, O_RDONLY | O_CLOEXEC);

    if (home < 0 || namespace < 0)
        return FAIL_ERRNO(error, "cannot open the container's network namespace");
    if (is_same_namespace(namespace, OWN_NAMESPACE) ||
        is_same_namespace(namespace, "/proc/1/ns/net"))
        return FAIL(error, -EINVAL, "the runtime has left the container in the host's network");

    const int status = replace_mounts(namespace);
    if (setns(home, CLONE_NEWNET) < 0)
        return FAIL_ERRNO(error, "cannot return to the host's network namespace");
    return status < 0 ? FAIL_CAUSE(error, status, "cannot keep the engine from adding links later")
                      : 0;
}
