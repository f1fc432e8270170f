/*
 * postern-image NAME does one job on a guest image, as root. The job is JSON with `action` (build,
 * import or remove), `needed` (see image_store.h), and optionally `user` and `workdir`. The output
 * shows progress. After a failure, its last line is the cause.
 *
 * The builder is process 1 of new pid and mount namespaces. However it dies, the kernel then kills
 * every program that it started and undoes every mount.
 */
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "lib/base/file.h"
#include "lib/config/host/clients.h"
#include "lib/confine/process.h"
#include "lib/ipc/message.h"
#include "lib/ipc/protocol/keeper.h"
#include "microvm/image/debian.h"
#include "microvm/image/image_store.h"
#include "microvm/image/import.h"
#include "microvm/protocol/sealed.h"

enum {
    BUILD_TIMEOUT_MS = 3600000
};

/* Returns 1 if the process has exited within `ms`, and 0 if not. */
static int await_exit(int pidfd, int ms)
{
    return poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, ms);
}

/* Notes which registries the image's package managers use. None of its programs is run. */
static int write_registries(struct error *error)
{
    CLEANUP(buffer_free) struct buffer findings = BUFFER_UP_TO(MIB);
    int status = clients_discover(IMAGE_STORE_TREE, "/root", &findings, error);

    if (status == 0 && access(DEBIAN_CLIENTS, F_OK) == 0)
        status = clients_discover(DEBIAN_CLIENTS, "", &findings, error);
    if (status < 0)
        return status;
    status = file_write(AT_FDCWD, IMAGE_STORE_OUTPUT "/" IMAGE_REGISTRIES, buffer_slice(&findings),
                        0644);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot write " IMAGE_REGISTRIES) : 0;
}

/*
 * Prunes before building: a sandbox may start on the old image during the build, so the image that
 * this job replaces stays until the next job.
 */
static int run_action(const struct config *config, const char *name, const json_t *job,
                      struct error *error)
{
    const char *action = json_text(job, "action");
    CLEANUP(json_release)
    json_t *manifest = json_pack("{sO* sO*}", "user", json_object_get(job, "user"), "workdir",
                                 json_object_get(job, "workdir"));
    int status = strcmp(action, "remove") == 0 ? image_store_remove(name, error) : 0;

    image_store_prune(json_object_get(job, "needed"));
    if (strcmp(action, "remove") == 0)
        return status;
    status = strcmp(action, "import") == 0 ? import_archive(manifest, error)
                                           : debian_install(config, manifest, error);
    if (status == 0)
        status = write_registries(error);
    return status < 0 ? status : image_store_install(name, manifest, error);
}

static int run_job(const struct config *config, const char *name, struct error *error)
{
    CLEANUP(file_unmap) struct slice text = {0};
    CLEANUP(json_release)
    json_t *job = file_map(KEEPER_FD_LAUNCH_SPEC, &text) < 0 ? NULL : json_parse(text, NULL);
    CLEANUP(fd_close) int images = directory_open(AT_FDCWD, ".");
    int status = job ? images : -EBADMSG;

    if (status >= 0)
        status = directory_remove(images, IMAGE_STORE_WORK);
    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot start the job");
    /* Only root may enter, because the tree holds setuid programs. */
    if (mkdir(IMAGE_STORE_WORK, 0700) < 0 || chdir(IMAGE_STORE_WORK) < 0 ||
        mkdir(IMAGE_STORE_OUTPUT, 0755) < 0)
        return FAIL_ERRNO(error, "cannot make a directory to build in");
    status = run_action(config, name, job, error);
    /* if this fails, the next job removes it */
    ignore_result(directory_remove(images, IMAGE_STORE_WORK));
    return status;
}

static int build_as_init(int parent, const struct config *config, const char *name,
                         struct error *error)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || await_exit(parent, 0) != 0)
        return FAIL(error, -ESRCH, "the build was cancelled");
    if (fchdir(KEEPER_FD_IMAGES) < 0 || unshare(CLONE_NEWNS | CLONE_NEWUTS) < 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0 ||
        sethostname("localhost", strlen("localhost")) < 0)
        return FAIL_ERRNO(error, "cannot make the builder's namespaces");
    umask(022);
    return run_job(config, name, error);
}

static _Noreturn void finish(int status, const struct error *error)
{
    if (status < 0)
        dprintf(STDERR_FILENO, "%s\n", error->text);
    _exit(status == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

/* Returns the builder's exit status. A builder that fails has printed its own error. */
static int supervise(const struct config *config, const char *name, struct error *error)
{
    int self = (int)syscall(SYS_pidfd_open, getpid(), 0);
    pid_t child = self < 0 || unshare(CLONE_NEWPID) < 0 ? -1 : fork();

    if (child == 0)
        finish(build_as_init(self, config, name, error), error);

    int builder = child < 0 ? -1 : (int)syscall(SYS_pidfd_open, child, 0);
    if (builder < 0)
        return FAIL_ERRNO(error, "cannot start the builder");
    if (await_exit(builder, BUILD_TIMEOUT_MS) == 0)
        return FAIL(error, -ETIMEDOUT, "the build took more than an hour");

    int status = process_wait(child);
    if (status != EXIT_SUCCESS && status != EXIT_FAILURE)
        return FAIL(error, -EIO, "the builder ended with status %d", status);
    return status;
}

int main(int count, char **arguments)
{
    static struct settings settings;
    struct error error;
    int status = sealed_read(KEEPER_FD_SETTINGS, &settings, sizeof(settings), &error);

    if (status == 0 && (count != 2 || !image_name_is_valid(arguments[1])))
        status = FAIL(&error, -EINVAL, "that is not an image's name");
    if (status == 0)
        status = supervise(&settings.config, arguments[1], &error);
    finish(status, &error);
}
