/*
 * Clones share a snapshot's memory by mapping one file privately. QEMU can leave memory in a file
 * only if the VM had it there from the start, as a VM that boots for a snapshot does. Any other VM
 * saves a single stream. The first clone's keeper runs a second QEMU to split that stream into a
 * memory file and device state.
 */
#include "microvm/keeper/boot/snapshot_restore.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/confine/process.h"
#include "lib/files/path.h"
#include "lib/storage/reservations.h"
#include "microvm/keeper/boot/boot_files.h"
#include "microvm/keeper/guest/agent_call.h"

#define DEVICES "devices"          /* the device state that goes with a separate memory file */
#define MEMORY_TEMP "memory.draft" /* renaming it to SNAPSHOT_MEMORY commits the snapshot */
#define BOOTED_SUFFIX ".booted"    /* of a booted snapshot's directory, inside the image's */

enum {
    BOOTED_KEPT = 4 /* for each image */
};

static int create_file(int directory, const char *name)
{
    unlinkat(directory, name, 0);
    return path_open(directory, slice_of(name), O_RDWR | O_CREAT | O_EXCL, 0644);
}

static bool has_memory(int directory)
{
    struct stat info;
    return fstatat(directory, SNAPSHOT_MEMORY, &info, AT_SYMLINK_NOFOLLOW) == 0 && info.st_size > 0;
}

static int boot_and_pause(const struct vmm *vmm, struct running_machine *running,
                          struct slice files, struct error *error)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER_UP_TO(files.size + KIB), in = BUFFER_UP_TO(MIB);

    frame_add_number(&out, FRAME_PREPARE, 0, true, 1);
    buffer_add(&out, files);
    return agent_call(running->agent, &(struct agent_checker){0}, &out, &in, VM_BOOT_WAIT_MS,
                      error) < 0
               ? -EIO
               : vmm->set_paused(running, true, error);
}

/*
 * Writes a snapshot with a separate memory file into `directory`. The VM is loaded from
 * `machine.state`, or is booted if there is no state.
 */
static int make_shared_memory(const struct vmm *vmm, struct machine_config machine, int directory,
                              struct slice files, struct error *error)
{
    const bool boots = machine.state < 0;
    const uint64_t size = boots ? machine.spec->memory : space_used_by(machine.state, "");
    const struct disk_space space =
        reservations_measure_unreserved(machine.reservations, directory);

    if (space_check_share(&space, "its memory", size, error) < 0)
        return -ENOSPC;

    CLEANUP(fd_close)
    int memory = create_file(directory, MEMORY_TEMP), devices = create_file(directory, DEVICES);
    struct running_machine running = RUNNING_NONE;
    machine.memory = memory;
    machine.fills_memory = true;
    /* Boot without limits: other keepers may be waiting, and no user code runs. */
    machine.has_cgroups &= !boots;
    if (memory < 0 || devices < 0 ||
        ftruncate(memory, (off_t)(machine.spec->memory / MIB * MIB)) < 0)
        return FAIL_ERRNO(error, "cannot make the snapshot's files");
    if (vmm->start(&machine, &running, error) < 0 ||
        (boots && boot_and_pause(vmm, &running, files, error) < 0) ||
        vmm->save(&running, devices, memory, error) < 0) {
        machine_abort_start(vmm, &running, error);
        return -EIO;
    }
    machine_stop(vmm, &running);

    CLEANUP(fd_close) int disk = boots ? create_file(directory, SNAPSHOT_DISK) : -1;
    if ((boots ? fd_copy(machine.disk, disk) : MIN(fsync(memory), fsync(devices))) < 0 ||
        renameat(directory, MEMORY_TEMP, directory, SNAPSHOT_MEMORY) < 0)
        return FAIL_ERRNO(error, "cannot write the snapshot");
    return 0;
}

static int copy_disk(struct machine_config *machine, int directory, struct error *error)
{
    CLEANUP(fd_close) int disk = path_open(directory, SLICE(SNAPSHOT_DISK), O_RDONLY, 0);
    const struct disk_space space =
        reservations_measure_unreserved(machine->reservations, KEEPER_FD_HOME);

    if (disk < 0)
        return FAIL_CAUSE(error, disk, "cannot open the snapshot's disk");
    if (space_check_share(&space, "its disk", space_used_by(disk, ""), error) < 0)
        return -ENOSPC;
    return boot_files_make_disk(machine, disk, error);
}

static int open_state(struct machine_config *machine, int directory, struct error *error)
{
    machine->memory = path_open(directory, SLICE(SNAPSHOT_MEMORY), O_RDONLY, 0);
    machine->state = path_open(directory, SLICE(DEVICES), O_RDONLY, 0);
    if (machine->state == -ENOENT)
        machine->state = path_open(directory, SLICE(SNAPSHOT_STATE), O_RDONLY, 0);
    return machine->memory < 0 || machine->state < 0 ? FAIL_ERRNO(error, "cannot open the snapshot")
                                                     : 0;
}

int snapshot_restore_saved(const struct vmm *vmm, struct machine_config *machine,
                           struct error *error)
{
    char path[64];

    TEXT_FORMAT(path, STORE_SNAPSHOTS "/%s", machine->spec->snapshot);

    CLEANUP(fd_close)
    int directory = path_open(KEEPER_FD_STORE, slice_of(path), O_RDONLY | O_DIRECTORY, 0);
    if (directory < 0)
        return FAIL_CAUSE(error, directory, "cannot open the snapshot");
    if (copy_disk(machine, directory, error) < 0)
        return -EIO;
    if (flock(directory, LOCK_EX) == 0 && !has_memory(directory)) {
        CLEANUP(fd_close) int stream = path_open(directory, SLICE(SNAPSHOT_STATE), O_RDONLY, 0);
        struct machine_config loader = *machine;

        if ((loader.state = stream) < 0)
            return FAIL_CAUSE(error, stream, "cannot open the snapshot");
        if (make_shared_memory(vmm, loader, directory, SLICE(""), error) < 0)
            return -EIO;
        if (fsync(directory) == 0)
            unlinkat(directory, SNAPSHOT_STATE, 0);
    }
    return open_state(machine, directory, error);
}

static void add_program(struct buffer *key, const char *path)
{
    struct stat info = {0};

    stat(path, &info);
    buffer_add(key, SLICE_OF_OBJECT(info.st_ino));
    buffer_add(key, SLICE_OF_OBJECT(info.st_ctim));
}

/*
 * Hashes every input of a booted snapshot. The host's boot id is among them, so the snapshot is
 * never used after a crash and needs no fsync.
 */
static struct digest_hex compute_cache_key(const struct vmm *vmm,
                                           const struct machine_config *machine, struct slice files)
{
    CLEANUP(buffer_free) struct buffer key = BUFFER_UP_TO(files.size + MIB);
    const uint64_t sizes[] = {machine_cpus(machine), machine->spec->memory, machine->spec->disk,
                              machine->accel};
    char path[PATH_MAX] = "";

    buffer_add(&key, SLICE_OF_OBJECT(sizes));
    ignore_result(file_find_program(vmm->program, path, sizeof(path)));
    add_program(&key, path);
    ignore_result(
        process_find_own_program("postern-agent", path, sizeof(path), &(struct error){0}));
    add_program(&key, path);
    ignore_result(file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", &key));
    buffer_add(&key, files);
    INVARIANT(!key.failed);

    const struct digest digest = digest_of(buffer_slice(&key));
    return digest_format(&digest);
}

/* Removing a snapshot is safe, because running clones keep its files open. */
static void remove_least_used(int image)
{
    CLEANUP(listing_free) struct directory_listing all = {0};
    const char *oldest = NULL;
    time_t oldest_time = 0;
    struct stat info;

    ignore_result(directory_list(image, BOOTED_SUFFIX, &all));
    for (size_t i = 0; all.count > BOOTED_KEPT && i < all.count; i++) {
        if (fstatat(image, all.names[i], &info, 0) == 0 &&
            (!oldest || info.st_mtime < oldest_time)) {
            oldest = all.names[i];
            oldest_time = info.st_mtime;
        }
    }
    if (oldest)
        ignore_result(directory_remove(image, oldest));
}

int snapshot_restore_booted(const struct vmm *vmm, struct machine_config *machine, int image,
                            struct slice files, struct error *error)
{
    char name[32];

    TEXT_FORMAT(name, "%.16s" BOOTED_SUFFIX, compute_cache_key(vmm, machine, files).text);

    CLEANUP(fd_close) int directory = directory_make(image, name, 0700);
    if (directory < 0)
        return FAIL_CAUSE(error, directory, "cannot make a directory for it");
    futimens(directory, NULL);
    if (!has_memory(directory) && flock(directory, LOCK_EX) == 0 && !has_memory(directory)) {
        remove_least_used(image);
        if (boot_files_make_initramfs(machine, image, error) < 0 ||
            boot_files_make_disk(machine, -1, error) < 0 ||
            make_shared_memory(vmm, *machine, directory, files, error) < 0)
            return -EIO;
    }
    flock(directory, LOCK_UN);
    return copy_disk(machine, directory, error) < 0 ? -EIO : open_state(machine, directory, error);
}
