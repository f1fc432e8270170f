#include "cli/workspace/state/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/workspace/git/git.h"
#include "lib/base/digest.h"
#include "lib/base/file.h"
#include "lib/base/log.h"

enum {
    LOCK_WAIT_MS = 600000,
    LOCK_NOTICE_MS = 2000,
    LOCK_RETRY_MS = 10,
};

/* The possible locations of the state directory, in the order in which they are searched. */
enum state_location {
    STATE_IN_HOME,
    STATE_IN_VAR_TMP, /* for an owner with no writable home directory */
    STATE_IN_GIT,
    STATE_LOCATION_COUNT,
};

static struct digest_hex key_of(struct slice path)
{
    const struct digest digest = digest_of(path);
    struct digest_hex key = digest_format(&digest);

    key.text[16] = '\0';
    return key;
}

static uid_t acting_user(const struct host_folder *folder)
{
    return folder->owner == (uid_t)-1 ? geteuid() : folder->owner;
}

/* Inside a repository, the key is the folder's relative path, so the state survives a move. */
static void list_locations(const struct host_folder *folder,
                           struct path_buffer locations[STATE_LOCATION_COUNT])
{
    CLEANUP(buffer_free) struct buffer answer = BUFFER_UP_TO(4 * PATH_MAX);
    const struct digest_hex key = key_of(slice_of(folder->path));
    const struct git_context git = git_in_directory(folder, folder->path);
    struct slice git_directory, prefix;

    if (folder->home[0] == '/')
        TEXT_FORMAT(locations[STATE_IN_HOME].text, "%s/.local/state/postern/%s", folder->home,
                    key.text);
    TEXT_FORMAT(locations[STATE_IN_VAR_TMP].text, "/var/tmp/postern-%u/%s", acting_user(folder),
                key.text);
    if (git_run(&git, GIT("rev-parse", "--absolute-git-dir", "--show-prefix"), &answer,
                &(struct error){0}) == 0 &&
        slice_cut(buffer_slice(&answer), '\n', &git_directory, &prefix))
        TEXT_FORMAT(locations[STATE_IN_GIT].text, "%.*s/postern/%s", SLICE_ARGS(git_directory),
                    key_of(prefix).text);
}

static bool is_owned_by_user(const struct host_folder *folder, int directory)
{
    struct stat info;

    return fstat(directory, &info) == 0 && info.st_uid == acting_user(folder);
}

/* Opens the directory with the owner's rights, so that the owner's symlink cannot redirect root. */
static int open_location(const struct host_folder *folder, const struct path_buffer *location,
                         bool creates)
{
    const struct path_buffer parent = path_join("", path_parent(slice_of(location->text)));
    CLEANUP(fd_close) int above = -ENOENT, state = -ENOENT;

    if (!location->text[0])
        return -ENOENT;
    if (folder->owner != (uid_t)-1) {
        setfsgid(folder->group);
        setfsuid(folder->owner);
    }
    above = creates ? directory_make(AT_FDCWD, parent.text, 0700)
                    : directory_open(AT_FDCWD, parent.text);
    if (is_owned_by_user(folder, above))
        state = creates ? directory_make(AT_FDCWD, location->text, 0700)
                        : directory_open(AT_FDCWD, location->text);
    setfsuid(geteuid());
    setfsgid(getegid());
    return is_owned_by_user(folder, state) ? fd_take(&state) : -ENOENT;
}

static int open_state(struct host_folder *folder, bool creates, struct error *error)
{
    static const enum state_location to_create[] = {STATE_IN_GIT, STATE_IN_HOME, STATE_IN_VAR_TMP};
    struct path_buffer locations[STATE_LOCATION_COUNT] = {0};

    list_locations(folder, locations);
    for (size_t i = 0; i < (creates ? 2 * STATE_LOCATION_COUNT : STATE_LOCATION_COUNT); i++) {
        const bool makes = i >= STATE_LOCATION_COUNT;
        const struct path_buffer *location =
            &locations[makes ? to_create[i - STATE_LOCATION_COUNT] : i];
        if ((folder->state = open_location(folder, location, makes)) >= 0 &&
            realpath(location->text, folder->state_path))
            return 0;
    }
    return creates ? FAIL(error, -EACCES, "cannot make %s, to keep what a pull replaces",
                          locations[STATE_IN_HOME].text)
                   : FAIL(error, -ENOENT, "%s has not been lent to a sandbox", folder->path);
}

static int wait_for_lock(struct host_folder *folder, struct error *error)
{
    folder->lock = path_open(folder->state, SLICE("lock"), O_RDWR | O_CREAT, 0600);
    if (folder->lock < 0 || fchown(folder->lock, folder->owner, folder->group) < 0)
        return FAIL_ERRNO(error, "cannot write to %s", folder->state_path);
    for (unsigned waited = 0; flock(folder->lock, LOCK_EX | LOCK_NB) < 0; waited += LOCK_RETRY_MS) {
        if (errno != EWOULDBLOCK || waited >= LOCK_WAIT_MS)
            return FAIL_ERRNO(error, "another command is still working on %s", folder->path);
        if (waited == LOCK_NOTICE_MS)
            log_line("waiting for another command that is working on %s", folder->path);
        if (usleep(LOCK_RETRY_MS * 1000) < 0)
            return FAIL(error, -EINTR, "interrupted");
    }
    return 0;
}

int folder_lock(struct host_folder *folder, bool creates, struct error *error)
{
    int status = open_state(folder, creates, error);

    if (status == 0 && (status = wait_for_lock(folder, error)) < 0)
        fd_close(&folder->lock);
    if (status == 0)
        folder_remove(folder, "scratch");
    return status;
}
