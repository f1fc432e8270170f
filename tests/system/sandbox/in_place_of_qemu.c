/*
 * Stands for a QEMU that its guest has taken over. Postern starts it in QEMU's place. It tries to
 * reach what the test has set up, and prints one line, which comes back in the launch's error.
 *
 * The test defines HOST_FILE, STATE_DIRECTORY, SOCKET_PATH, ABSTRACT_NAME, PORT and OTHER_PID.
 */
#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static void report(const char *what, bool was_reached)
{
    if (was_reached)
        fprintf(stderr, " %s", what);
}

static bool exists(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0;
}

static bool connects_to_unix(const char *name, bool is_abstract)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path + is_abstract, sizeof(address.sun_path) - 1, "%s", name);
    return connect(socket(AF_UNIX, SOCK_STREAM, 0), (struct sockaddr *)&address,
                   (socklen_t)(offsetof(struct sockaddr_un, sun_path) + is_abstract +
                               strlen(name))) == 0;
}

static bool connects_to_loopback(void)
{
    const struct sockaddr_in address = {AF_INET, htons(PORT), {htonl(INADDR_LOOPBACK)}, {0}};
    return connect(socket(AF_INET, SOCK_STREAM, 0), (const struct sockaddr *)&address,
                   sizeof(address)) == 0;
}

static bool has_interface(void)
{
    struct ifaddrs *each = NULL;

    for (getifaddrs(&each); each; each = each->ifa_next)
        if (strcmp(each->ifa_name, "lo") != 0)
            return true;
    return false;
}

/* Whether it was given a directory, or can reopen a read-only file for writing. */
static bool has_too_wide_descriptor(void)
{
    char path[32];
    struct stat info;

    for (int fd = 0; fd < 64; fd++) {
        snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
        if (fstat(fd, &info) == 0 &&
            (S_ISDIR(info.st_mode) || (S_ISREG(info.st_mode) && info.st_nlink > 0 &&
                                       (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY &&
                                       open(path, O_WRONLY | O_CLOEXEC) >= 0)))
            return true;
    }
    return false;
}

int main(void)
{
    char other[32], keeper[32];

    snprintf(other, sizeof(other), "/proc/%d", OTHER_PID);
    snprintf(keeper, sizeof(keeper), "/proc/%d/fd/0", getppid());
    fputs("reached:", stderr);
    report("root", getuid() == 0 || getgid() == 0);
    report("system-programs", exists("/usr/bin/env"));
    report("writable-root", mkdir("/made", 0700) == 0 || mkdir("/usr/made", 0700) == 0);
    report("host-file", exists(HOST_FILE) || exists("/etc/passwd"));
    report("state", exists(STATE_DIRECTORY));
    report("wide-descriptor", has_too_wide_descriptor());
    report("other-sandbox", exists(other) || kill(OTHER_PID, 0) == 0);
    report("keeper", exists(keeper));
    report("unix-socket", connects_to_unix(SOCKET_PATH, false));
    report("abstract-socket", connects_to_unix(ABSTRACT_NAME, true));
    report("loopback", connects_to_loopback());
    report("interface", has_interface());
    report("packet-socket", socket(AF_PACKET, SOCK_RAW, 0) >= 0);
    report("other-family", socket(AF_ALG, SOCK_SEQPACKET, 0) >= 0);
    report("namespace", unshare(CLONE_NEWUSER) == 0);
    fputs(".\n", stderr);
    return 1;
}
