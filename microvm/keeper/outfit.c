#include "microvm/keeper/outfit.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/json.h"
#include "lib/base/process.h"
#include "lib/ipc/keeper.h"
#include "microvm/cpio.h"

#define DISK "disk.ext4"

static int check_format(int image, struct error *error)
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
    return 0;
}

/* The agent is not part of the image, so an old image never has an old agent. */
static int make_initramfs(int image, struct error *error)
{
    CLEANUP(buffer_free) struct buffer archive = BUFFER_UP_TO(256 * MIB);
    CLEANUP(buffer_free) struct buffer agent = BUFFER_UP_TO(64 * MIB);
    char path[PATH_MAX];
    int status = process_find_sibling("postern-agent", path, sizeof(path), error);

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

/* The host formats it while it is blank, and never looks into it again. */
static int make_disk(uint64_t size, struct error *error)
{
    CLEANUP(fd_close)
    int disk = openat(KEEPER_FD_HOME, DISK, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (disk < 0 || ftruncate(disk, (off_t)(size / MIB * MIB)) < 0 || fchdir(KEEPER_FD_HOME) < 0)
        return FAIL_ERRNO(error, "cannot make the VM's disk");

    int status = process_run((const char *const[]){"mke2fs", "-q", "-t", "ext4", "-m", "0", "-O",
                                                   "^has_journal,^resize_inode,sparse_super2", "-E",
                                                   "lazy_itable_init=1,nodiscard,num_backup_sb=0",
                                                   DISK, NULL},
                             error);
    return status < 0 ? status : fd_take(&disk);
}

int outfit_machine(const struct link_message *request, struct machine *machine, struct error *error)
{
    CLEANUP(fd_close) int image = directory_open(KEEPER_FD_IMAGES, request->image);

    machine->kernel = machine->image = machine->initramfs = machine->disk = -1;
    if (check_format(image, error) < 0)
        return -EIO;
    if ((machine->kernel = openat(image, IMAGE_KERNEL, O_RDONLY | O_CLOEXEC)) < 0 ||
        (machine->image = openat(image, IMAGE_ROOT, O_RDONLY | O_CLOEXEC)) < 0)
        return FAIL_ERRNO(error, "cannot open the image's files");
    if ((machine->initramfs = make_initramfs(image, error)) < 0 ||
        (machine->disk = make_disk(request->disk, error)) < 0)
        return -EIO;
    return 0;
}

void outfit_release(struct machine *machine)
{
    fd_close(&machine->kernel);
    fd_close(&machine->image);
    fd_close(&machine->initramfs);
    fd_close(&machine->disk);
}
