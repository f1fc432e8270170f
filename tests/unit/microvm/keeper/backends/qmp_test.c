#include "microvm/keeper/backends/qmp.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "tests/unit/unit.h"

#define DONE "{\"return\": {}}\n"
#define STATUS(name) "{\"return\": {\"status\": \"" name "\"}}\n"
#define EVENT(name) "{\"event\": \"MIGRATION\", \"data\": {\"status\": \"" name "\"}}\n"
#define STREAM_SIZE (3 * MIB) /* more than a socket holds */

/* Returns false at the end of the input. */
static bool receive_command(int monitor, char command[KIB], int *descriptor)
{
    char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message = {.msg_iov = &(struct iovec){command, KIB - 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};
    const ssize_t size = recvmsg(monitor, &message, 0);

    command[MAX(size, 0)] = '\0';
    if (size > 0 && CMSG_FIRSTHDR(&message))
        memcpy(descriptor, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof(int));
    return size > 0;
}

/*
 * Stands in for QEMU. Like QEMU 11's migration/fd.c, it refuses a plain file. Its stream is its own
 * major version, repeated, and it loads no other version's.
 */
static _Noreturn void run_qemu(int monitor, int major)
{
    static char stream[STREAM_SIZE];
    char command[KIB], version[128];
    int state = -1, status_queries = 0;
    struct stat info;

    memset(stream, major, sizeof(stream));
    TEXT_FORMAT(version, "{\"return\": {\"qemu\": {\"micro\": 1, \"minor\": 2, \"major\": %d}}}\n",
                major);
    while (receive_command(monitor, command, &state)) {
        struct buffer loaded = BUFFER_UP_TO(2 * STREAM_SIZE);
        const char *answer = DONE;
        if (strstr(command, "query-version"))
            answer = version;
        else if (strstr(command, "query-status"))
            answer = status_queries++ < 2 ? STATUS("finish-migrate") : STATUS("postmigrate");
        else if (strstr(command, "fd:state") && (fstat(state, &info) < 0 || S_ISREG(info.st_mode)))
            answer = "{\"error\": {\"desc\": \"fd: migration to a file is not supported\"}}\n";
        else if (strstr(command, "migrate-incoming"))
            answer = fd_read_all(state, &loaded) == 0 &&
                             slice_equal(buffer_slice(&loaded), SLICE_OF_OBJECT(stream))
                         ? DONE EVENT("completed")
                         : DONE EVENT("failed");
        else if (strstr(command, "fd:state"))
            answer = send(state, stream, sizeof(stream), MSG_NOSIGNAL) == sizeof(stream)
                         ? EVENT("completed") DONE
                         : DONE EVENT("failed");
        ignore_result(fd_write_all(monitor, slice_of(answer)));
    }
    _exit(status_queries);
}

static int start_qemu(int major)
{
    int ends[2];

    assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    if (fork() == 0) {
        close(ends[0]);
        run_qemu(ends[1], major);
    }
    close(ends[1]);
    return ends[0];
}

/* Returns how often it was asked for its status. */
static int stop_qemu(int monitor)
{
    int status = 0;

    close(monitor);
    wait(&status);
    return WEXITSTATUS(status);
}

static int new_file(void)
{
    return openat(unit_directory(), "state", O_RDWR | O_CREAT | O_TRUNC, 0600);
}

TEST(save_ends_only_when_the_guest_could_run_again_and_loads_whole)
{
    CLEANUP(fd_close) int file = new_file();
    const int monitor = start_qemu(11);
    struct error error;

    assert_ok(qmp_save(monitor, file, false, STREAM_SIZE, &error));
    assert_ok(qmp_load(monitor, file, false, &error));
    assert_int_equal(stop_qemu(monitor), 3);
}

TEST(stream_beyond_its_limit_fails_the_save)
{
    CLEANUP(fd_close) int file = new_file();
    const int monitor = start_qemu(11);
    struct error error;

    assert_true(qmp_save(monitor, file, false, MIB, &error) < 0);
    assert_in_range(lseek(file, 0, SEEK_END), 1, MIB + KIB);
    stop_qemu(monitor);
}

TEST(failure_to_load_another_versions_snapshot_names_both_versions)
{
    CLEANUP(fd_close) int file = new_file();
    int monitor = start_qemu(7);
    struct error error;

    assert_ok(qmp_save(monitor, file, false, STREAM_SIZE, &error));
    stop_qemu(monitor);
    monitor = start_qemu(11);
    assert_true(qmp_load(monitor, file, false, &error) < 0);
    assert_string_equal(error.text, "QEMU 11.2.1 cannot load the snapshot, which QEMU 7.2.1 made; "
                                    "take it again, or go back to that version");
    stop_qemu(monitor);
}
