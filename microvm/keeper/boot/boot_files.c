#include "microvm/keeper/boot/boot_files.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/confine/process.h"
#include "lib/files/path.h"
#include "lib/formats/json.h"
#include "lib/storage/space.h"
#include "microvm/protocol/cpio.h"

/* The journal stays on, so that a disk is readable however its guest ended. */
#define EXT4_FEATURES "^resize_inode,sparse_super2"

enum {
    LOCK_WAIT_MS = 60000,
    LOCK_RETRY_MS = 5,
};

static int check_manifest(int image, const char *digest, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(64 * KIB);
    int status = file_read(image, IMAGE_MANIFEST, &text);
    CLEANUP(json_release) json_t *manifest = json_parse(buffer_slice(&text), NULL);

    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot read the image's " IMAGE_MANIFEST);
    if (json_count(manifest, "format") != IMAGE_FORMAT_VERSION)
        return FAIL(error, -ENOTSUP,
                    "this Postern does not know the image's format; upgrade it, or "
                    "run: postern image build");
    if (!slice_is(slice_of(json_text(manifest, "digest")), digest))
        return FAIL(error, -EAGAIN, "the image was replaced just now; try again");
    return 0;
}

int boot_files_open_image(struct machine_config *machine, struct error *error)
{
    CLEANUP(fd_close)
    int image =
        path_open(KEEPER_FD_IMAGES, slice_of(machine->spec->image), O_RDONLY | O_DIRECTORY, 0);

    if (check_manifest(image, machine->spec->digest, error) < 0)
        return -EIO;
    if ((machine->kernel = openat(image, IMAGE_KERNEL, O_RDONLY | O_CLOEXEC)) < 0 ||
        (machine->image = openat(image, IMAGE_ROOT, O_RDONLY | O_CLOEXEC)) < 0)
        return FAIL_ERRNO(error, "cannot open the image's files");
    return fd_take(&image);
}

/* The agent is added at each boot, so an old image never brings an old agent. */
static int make_initramfs(int image, struct error *error)
{
    CLEANUP(buffer_free) struct buffer archive = BUFFER_UP_TO(256 * MIB);
    CLEANUP(buffer_free) struct buffer agent = BUFFER_UP_TO(64 * MIB);
    char path[PATH_MAX];
    int status = process_find_own_program("postern-agent", path, sizeof(path), error);

    if (status < 0)
        return status;
    status = file_read(AT_FDCWD, path, &agent);
    if (status == 0)
        status = file_read(image, IMAGE_MODULES, &archive);
    cpio_add(&archive, "init", S_IFREG | 0755, buffer_slice(&agent));
    cpio_finish(&archive);
    if (status == 0)
        status = archive.failed ? -ENOMEM : file_seal("initramfs", buffer_slice(&archive));
    return status < 0 ? FAIL_CAUSE(error, status, "cannot make the initramfs") : status;
}

int boot_files_make_initramfs(struct machine_config *machine, int image, struct error *error)
{
    if (machine->initramfs < 0)
        machine->initramfs = make_initramfs(image, error);
    return MIN(machine->initramfs, 0);
}

/* The host only formats a blank disk. It never reads a file system that a VM has had. */
static int format_disk(int disk, uint64_t size, struct error *error)
{
    char path[64];

    TEXT_FORMAT(path, "/proc/%d/fd/%d", getpid(), disk);
    if (ftruncate(disk, (off_t)(size / MIB * MIB)) < 0)
        return FAIL_ERRNO(error, "cannot make a disk");

    const int status = process_run(
        (const char *const[]){
            "mke2fs", "-q", "-t", "ext4", "-b", "4096", "-m", "0", "-O", EXT4_FEATURES, "-E",
            "lazy_itable_init=1,lazy_journal_init=1,nodiscard,num_backup_sb=0", path, NULL},
        error);
    if (status < 0)
        ignore_result(ftruncate(disk, 0));
    return status;
}

/* Records the disk's initial size, so that later growth can be charged to the sandbox. */
static void record_base_size(const struct machine_config *machine)
{
    char text[24];

    TEXT_FORMAT(text, "%ju", (uintmax_t)space_used_by(machine->disk, ""));
    ignore_result(file_write(KEEPER_FD_HOME, KEEPER_DISK_BASE, slice_of(text), 0600));
}

int boot_files_make_disk(struct machine_config *machine, int original, struct error *error)
{
    fd_close(&machine->disk);
    unlinkat(KEEPER_FD_HOME, KEEPER_DISK, 0);
    machine->disk =
        openat(KEEPER_FD_HOME, KEEPER_DISK, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    /* The VMM or the loop device inherits this lock. A rescue waits for it. */
    int status = machine->disk < 0 || flock(machine->disk, LOCK_EX) < 0 ? errno_code() : 0;
    if (status == 0 && original >= 0)
        status = fd_copy(original, machine->disk);
    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot make the sandbox's disk");
    if (original < 0 && format_disk(machine->disk, machine->spec->disk, error) < 0)
        return -EIO;
    record_base_size(machine);
    return 0;
}

/* Waits for the previous guest that had this disk or volume to release it. */
static bool lock_disk(int disk)
{
    for (unsigned waited = 0; flock(disk, LOCK_EX | LOCK_NB) < 0; waited += LOCK_RETRY_MS) {
        if (errno != EWOULDBLOCK || waited >= LOCK_WAIT_MS)
            return false;
        usleep(LOCK_RETRY_MS * 1000);
    }
    return true;
}

int boot_files_take_over_disk(struct machine_config *machine, struct error *error)
{
    cgroup_kill(KEEPER_FD_HOME); /* a leftover process could hold the disk's lock */
    machine->disk = openat(KEEPER_FD_HOME, KEEPER_DISK, O_RDWR | O_CLOEXEC);
    if (machine->disk < 0)
        return FAIL_ERRNO(error, "cannot open the sandbox's disk");
    return lock_disk(machine->disk) ? 0 : FAIL(error, -EBUSY, "its disk is still in use");
}

/* control gives each volume to one sandbox at a time. The lock is a second line of defence. */
int boot_files_open_volumes(struct machine_config *machine, struct error *error)
{
    for (size_t i = 0; i < machine->spec->volume_count; i++) {
        const struct keeper_volume *volume = &machine->spec->volumes[i];
        char path[64];

        TEXT_FORMAT(path, STORE_VOLUMES "/%s", volume->id);

        const int fd = machine->volumes[i] = path_open(KEEPER_FD_STORE, slice_of(path), O_RDWR, 0);
        if (fd < 0 || !lock_disk(fd))
            return FAIL_ERRNO(error, "cannot have the volume for %s", volume->path);
        if (lseek(fd, 0, SEEK_END) == 0 && format_disk(fd, volume->size, error) < 0)
            return -EIO;
    }
    return 0;
}

void boot_files_close(struct machine_config *machine)
{
    fd_close(&machine->kernel);
    fd_close(&machine->image);
    fd_close(&machine->initramfs);
    fd_close(&machine->state);
    fd_close(&machine->memory);
}
