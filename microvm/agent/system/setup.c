#include "microvm/agent/system/setup.h"

#include <fcntl.h>
#include <fts.h>
#include <grp.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/random.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "lib/base/cursor.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/files/path.h"
#include "microvm/agent/system/devices.h"
#include "microvm/agent/system/network.h"
#include "microvm/agent/system/process_tree.h"
#include "microvm/agent/system/storage.h"
#include "microvm/protocol/agent_environment.h"

#define BOOT_ID "/proc/sys/kernel/random/boot_id"

enum {
    IMAGE_USER = 1000
};

static int take_descriptors(struct guest_system *system, bool is_rescue, struct error *error)
{
    if (close_range(AGENT_CHANNEL_FD, AGENT_FD_END - 1, CLOSE_RANGE_CLOEXEC) < 0 ||
        fd_set_blocking(AGENT_CHANNEL_FD, false) < 0)
        return FAIL_ERRNO(error, "there is no channel");
    if (!is_rescue)
        disk_limits_add_root(&system->disks, AGENT_DISK_FILE_FD, AGENT_DISK_SETTING_FD);
    return AGENT_CHANNEL_FD;
}

/* That profile denies every capability to what bubblewrap starts. */
static bool is_restricted_by_apparmor(void)
{
    char storage[256];
    struct buffer label = BUFFER_IN(storage);

    return file_read(AT_FDCWD, "/proc/self/attr/current", &label) == 0 &&
           slice_contains(buffer_slice(&label), "unpriv_bwrap (enforce)");
}

int setup_start(struct guest_system *system, const char *argument, struct error *error)
{
    const bool is_rescue = slice_is(slice_of(argument), AGENT_RESCUING);

    if (is_rescue || slice_is(slice_of(argument), AGENT_UNDER_BUBBLEWRAP))
        system->host = UNDER_BUBBLEWRAP;
    else if (slice_is(slice_of(argument), AGENT_UNDER_FIRECRACKER))
        system->host = UNDER_FIRECRACKER;
    else
        system->host = UNDER_QEMU;
    if (system->host == UNDER_BUBBLEWRAP && is_restricted_by_apparmor())
        return FAIL(error, -EPERM,
                    "AppArmor's bwrap-userns-restrict stops process isolation; 'postern doctor' "
                    "has the fix");
    if (is_rescue && (chroot(AGENT_RESCUED_ROOT) < 0 || chdir("/") < 0))
        return FAIL_ERRNO(error, "cannot enter the sandbox's root");
    memset(system->volumes, -1, sizeof(system->volumes));
    memset(system->mounts, -1, sizeof(system->mounts));
    disk_limits_init(&system->disks);
    if (system->host == UNDER_BUBBLEWRAP)
        return take_descriptors(system, is_rescue, error);
    if (storage_mount_kernel_filesystems(error) < 0 ||
        devices_load_drivers(system->host == UNDER_FIRECRACKER, error) < 0)
        return -EIO;
    return (system->host == UNDER_QEMU ? devices_open_port : devices_connect_vsock)(error);
}

/* Loads common files into the page cache, which all clones of a booted snapshot then share. */
static void read_ahead(void)
{
    static const char *const paths[] = {
        "/etc/passwd",
        "/etc/group",
        "/etc/environment",
        "/etc/ld.so.cache",
        "/bin/sh",
        "/bin/bash",
        "/bin/echo",
        "/lib64/ld-linux-x86-64.so.2",
        "/lib/x86_64-linux-gnu/libc.so.6",
    };

    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        CLEANUP(buffer_free) struct buffer contents = BUFFER_UP_TO(4 * MIB);
        CLEANUP(fd_close) int fd = open(paths[i], O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        ignore_result(fd_read_all(fd, &contents));
    }
}

static int prepare_root(struct guest_system *system, struct cursor *payload, struct error *error)
{
    if (storage_mount_root(system, error) < 0 || process_trees_prepare(error) < 0)
        return -EIO;
    system->has_cgroups = true;
    storage_shorten_writeback();
    if (cursor_u8(payload))
        read_ahead();
    return 0;
}

static int write_file(struct guest_system *system, struct cursor *payload, struct error *error)
{
    const bool appends = cursor_u8(payload);
    const struct slice full_path = cursor_prefixed(payload, 4);
    char path[PATH_MAX];

    (void)system;
    TEXT_FORMAT(path, "%.*s/", SLICE_ARGS(path_parent(full_path)));

    CLEANUP(fd_close) int directory = directory_make(AT_FDCWD, path, 0755);
    TEXT_COPY(path, full_path);
    if (!appends) /* the path may be a dangling symbolic link */
        unlink(path);

    CLEANUP(fd_close) int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    int status = directory;
    if (status >= 0)
        status = fd < 0 ? errno_code() : fd_write_all(fd, payload->rest);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot write %s", path) : 0;
}

static int set_clock(struct guest_system *system, struct cursor *payload, struct error *error)
{
    const uint64_t now_us = cursor_integer(payload, 8);
    const struct timeval now = {(time_t)(now_us / 1000000), (suseconds_t)(now_us % 1000000)};

    (void)system;
    return settimeofday(&now, NULL) < 0 ? FAIL_ERRNO(error, "cannot set the clock") : 0;
}

/* The kernel fixes its boot id at the first read, so a clone needs a new one mounted over it. */
static int renew_boot_id(struct error *error)
{
    CLEANUP(buffer_free) struct buffer id = BUFFER_UP_TO(KIB);
    CLEANUP(fd_close) int directory = directory_make(AT_FDCWD, AGENT_PRIVATE_DIRECTORY, 0700);

    umount2(BOOT_ID, MNT_DETACH);
    if (file_read(AT_FDCWD, "/proc/sys/kernel/random/uuid", &id) < 0 ||
        file_write(directory, "boot_id", buffer_slice(&id), 0444) < 0 ||
        mount(AGENT_PRIVATE_DIRECTORY "/boot_id", BOOT_ID, NULL, MS_BIND, NULL) < 0)
        return FAIL_ERRNO(error, "cannot renew the boot id");
    return 0;
}

/*
 * Without a seed, the first request for randomness would block for seconds, and clones would get
 * the same bytes.
 */
static int seed_randomness(struct guest_system *system, struct cursor *payload, struct error *error)
{
    union {
        struct rand_pool_info info;
        char storage[sizeof(struct rand_pool_info) + FRAME_SEED_SIZE];
    } pool = {.info = {.entropy_count = 8 * FRAME_SEED_SIZE, .buf_size = FRAME_SEED_SIZE}};
    CLEANUP(fd_close) int device = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
    const bool is_saved_snapshot = cursor_u8(payload);

    (void)system;
    slice_copy(payload->rest, pool.storage + sizeof(pool.info), FRAME_SEED_SIZE);
    if (ioctl(device, RNDADDENTROPY, &pool) < 0 || ioctl(device, RNDRESEEDCRNG) < 0)
        return FAIL_ERRNO(error, "cannot seed the source of randomness");
    process_trees_new_generation();
    return is_saved_snapshot ? renew_boot_id(error) : 0;
}

static int configure_network(struct guest_system *system, struct cursor *payload,
                             struct error *error)
{
    struct guest_network network;

    (void)system;
    network.address = cursor_u32(payload);
    network.mac = cursor_bytes(payload, 6);
    network.gateway = cursor_u32(payload);
    network.gateway_mac = cursor_bytes(payload, 6);
    return network_configure(&network, error);
}

static int set_limits(struct guest_system *system, struct cursor *payload, struct error *error)
{
    const uint32_t pids = cursor_u32(payload);

    (void)system;
    return process_trees_limit(pids, error) < 0
               ? -EIO
               : network_set_name(cursor_prefixed(payload, 4), error);
}

static int freeze(struct guest_system *system, struct cursor *payload, struct error *error)
{
    (void)system;
    return process_trees_freeze(cursor_u8(payload), error);
}

/*
 * Each sandbox has its own uid, so it must take over files that an image or another sandbox made.
 */
static void change_owner(const char *path, uid_t from, uid_t to, bool with_files)
{
    FTS *walk =
        fts_open((char *const[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);

    for (const FTSENT *entry; walk && (entry = fts_read(walk));)
        if (entry->fts_info != FTS_NS && entry->fts_statp->st_uid == from &&
            (with_files || entry->fts_info == FTS_D))
            ignore_result(lchown(entry->fts_path, to, to));
    if (walk)
        fts_close(walk);
}

static int drop_privileges(struct guest_system *system, struct cursor *payload, struct error *error)
{
    const uid_t user = cursor_u32(payload);
    char path[64];
    struct stat info;

    change_owner("/opt/venv", IMAGE_USER, user, false);
    change_owner("/home/user", IMAGE_USER, user, true);
    for (size_t i = 0; i < VOLUMES_MAX; i++)
        if (fstat(system->volumes[i], &info) == 0 && info.st_uid != user &&
            TEXT_FORMAT(path, "/proc/self/fd/%d/.", system->volumes[i]))
            change_owner(path, info.st_uid, user, true);
    for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;)
        capability++;
    if (errno != EINVAL || prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0) < 0 ||
        setgroups(0, NULL) < 0 || setresgid(user, user, user) < 0 ||
        setresuid(user, user, user) < 0 ||
        syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0},
                (struct __user_cap_data_struct[2]){0}) < 0 ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return FAIL_ERRNO(error, "cannot give up privileges");
    return 0;
}

int setup_handle_frame(struct guest_system *system, const struct agent_frame *frame,
                       struct error *error)
{
    static int (*const handlers[])(struct guest_system *, struct cursor *, struct error *) = {
        [FRAME_PREPARE] = prepare_root,
        [FRAME_FILE] = write_file,
        [FRAME_CLOCK] = set_clock,
        [FRAME_SEED] = seed_randomness,
        [FRAME_NETWORK] = configure_network,
        [FRAME_LIMITS] = set_limits,
        [FRAME_VOLUME] = storage_attach_volume,
        [FRAME_MOUNT] = storage_attach_mount,
        [FRAME_FREEZE] = freeze,
        [FRAME_DEMOTE] = drop_privileges,
    };
    struct cursor payload = cursor_over(frame->payload);

    if (frame->kind >= ARRAY_SIZE(handlers) || !handlers[frame->kind])
        return FAIL(error, -EBADMSG, "the keeper's frame of kind %u is not known", frame->kind);
    return handlers[frame->kind](system, &payload, error);
}

unsigned setup_measure_load(const struct guest_system *system)
{
    return (system->has_cgroups ? process_trees_measure_memory() : 0) << 8 |
           storage_measure_use(system);
}
