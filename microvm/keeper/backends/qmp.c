#include "microvm/keeper/backends/qmp.h"

#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/net/socket.h"
#include "microvm/keeper/backends/migration_stream.h"

/* No bandwidth limit, and no gratuitous ARP after the migration. */
#define PARAMETERS "\"max-bandwidth\":100000000000,\"announce-rounds\":0"
#define STATE_URI "\"uri\":\"fd:state\""

enum {
    REPLY_WAIT_MS = 30000,
    MIGRATION_WAIT_MS = 600000,
    STATUS_POLL_US = 1000,
    LINE_SIZE = 2 * KIB,
    VERSION_SIZE = 48,
};

/* Keeps the stream moving meanwhile, unless that is NULL. */
static int wait_for_monitor(int monitor, struct migration_stream *stream, uint64_t deadline_ms)
{
    for (uint64_t now_ms; (now_ms = clock_now_ms()) < deadline_ms;) {
        struct pollfd waits[] = {{monitor, POLLIN, 0},
                                 stream ? migration_stream_wait(stream)
                                        : (struct pollfd){.fd = -1}};
        poll(waits, ARRAY_SIZE(waits), (int)(deadline_ms - now_ms));

        const int status = waits[1].revents ? migration_stream_copy(stream) : 0;
        if (status < 0 || waits[0].revents)
            return MIN(status, 0);
    }
    return -ETIMEDOUT;
}

/* Peeks first and consumes only one line, so that no input is buffered between calls. */
static int read_line(int monitor, struct migration_stream *stream, uint64_t deadline_ms, char *line,
                     size_t size)
{
    for (size_t length = 0;;) {
        const int status = wait_for_monitor(monitor, stream, deadline_ms);
        if (status < 0)
            return status;

        ssize_t got = recv(monitor, line + length, size - 1 - length, MSG_PEEK | MSG_DONTWAIT);
        const char *end = memchr(line + length, '\n', (size_t)MAX(got, 0));
        if (got > 0)
            got = recv(monitor, line + length, (size_t)(end ? end + 1 - (line + length) : got), 0);
        if (got <= 0)
            return -EPIPE;
        length += (size_t)got;
        line[length] = '\0';
        if (end || length == size - 1)
            return 0;
    }
}

static int send_command(int monitor, const char *command, const char *arguments, int descriptor)
{
    char text[512];

    TEXT_FORMAT(text, "{\"execute\":\"%s\",\"arguments\":{%s}}\n", command, arguments);
    return socket_send_with_descriptor(monitor, slice_of(text), descriptor);
}

/*
 * Sends a command and waits for its reply. With a `stream` it also waits for the migration's
 * completion event, which may come before or after the reply. Without one, the reply is left in
 * `line`.
 */
static int execute(int monitor, const char *command, const char *arguments, int descriptor,
                   struct migration_stream *stream, char line[LINE_SIZE], struct error *error)
{
    bool awaits_migration = stream != NULL;
    const uint64_t deadline_ms =
        clock_now_ms() + (awaits_migration ? MIGRATION_WAIT_MS : REPLY_WAIT_MS);
    int status = send_command(monitor, command, arguments, descriptor);
    char printable[300];

    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot reach QEMU");
    for (bool awaits_reply = true; awaits_reply || awaits_migration;) {
        status = read_line(monitor, stream, deadline_ms, line, LINE_SIZE);
        if (status < 0)
            return FAIL_CAUSE(error, status, "QEMU did not finish '%s'", command);

        const bool is_about_migration = strstr(line, "\"MIGRATION\"");
        if (slice_starts_with(slice_of(line), "{\"error\"") ||
            (is_about_migration && strstr(line, "\"failed\""))) {
            text_copy_printable(printable, sizeof(printable), slice_trim(slice_of(line)));
            return FAIL(error, -EIO, "QEMU failed at '%s': %s", command, printable);
        }
        awaits_reply &= !slice_starts_with(slice_of(line), "{\"return\"");
        awaits_migration &= !(is_about_migration && strstr(line, "\"completed\""));
    }
    return 0;
}

int qmp_execute(int monitor, const char *command, const char *arguments, int descriptor,
                struct error *error)
{
    char line[LINE_SIZE];
    return execute(monitor, command, arguments, descriptor, NULL, line, error);
}

/* QEMU reports "completed" shortly before it would accept a command to resume the guest. */
static int wait_until_resumable(int monitor, struct error *error)
{
    const uint64_t deadline_ms = clock_now_ms() + REPLY_WAIT_MS;
    char line[LINE_SIZE];

    for (; clock_now_ms() < deadline_ms; usleep(STATUS_POLL_US)) {
        const int status = execute(monitor, "query-status", "", -1, NULL, line, error);
        if (status < 0 || !strstr(line, "\"finish-migrate\""))
            return status;
    }
    return FAIL(error, -ETIMEDOUT, "QEMU did not finish saving the VM");
}

static unsigned long find_number(const char *line, const char *key)
{
    const char *found = strstr(line, key);
    return found ? strtoul(found + strlen(key), NULL, 10) % 1000 : 0;
}

static int query_version(int monitor, char version[VERSION_SIZE], struct error *error)
{
    char line[LINE_SIZE];
    const int status = execute(monitor, "query-version", "", -1, NULL, line, error);

    if (status == 0)
        text_format(version, VERSION_SIZE, "QEMU %lu.%lu.%lu", find_number(line, "\"major\":"),
                    find_number(line, "\"minor\":"), find_number(line, "\"micro\":"));
    return status;
}

/* Gives QEMU one end of a socket pair, under the name "state". Returns the other end. */
static int prepare_migration(int monitor, bool without_memory, struct error *error)
{
    char capabilities[200];
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return FAIL_ERRNO(error, "cannot make a socket for the VM's state");

    CLEANUP(fd_close) int ours = ends[0], theirs = ends[1];
    TEXT_FORMAT(capabilities,
                "\"capabilities\":[{\"capability\":\"events\",\"state\":true},"
                "{\"capability\":\"x-ignore-shared\",\"state\":%s}]",
                without_memory ? "true" : "false");
    if (qmp_execute(monitor, "migrate-set-capabilities", capabilities, -1, error) < 0 ||
        qmp_execute(monitor, "getfd", "\"fdname\":\"state\"", theirs, error) < 0 ||
        qmp_execute(monitor, "migrate-set-parameters", PARAMETERS, -1, error) < 0)
        return -EIO;
    return fd_take(&ours);
}

int qmp_save(int monitor, int file, bool without_memory, uint64_t size_max, struct error *error)
{
    char version[VERSION_SIZE], line[LINE_SIZE];

    if (query_version(monitor, version, error) < 0)
        return -EIO;
    if (dprintf(file, "%s\n", version) < 0)
        return FAIL_ERRNO(error, "cannot write the VM's state");

    CLEANUP(fd_close) int socket = prepare_migration(monitor, without_memory, error);
    struct migration_stream stream = {.file = file, .socket = socket, .size_max = size_max};
    if (socket < 0)
        return -EIO;

    int status = execute(monitor, "migrate", STATE_URI, -1, &stream, line, error);
    if (status < 0) { /* closing the socket makes QEMU give up too */
        fd_close(&socket);
        ignore_result(wait_until_resumable(monitor, &(struct error){0}));
        return status;
    }
    while ((status = migration_stream_copy(&stream)) > 0)
        continue;
    if (wait_until_resumable(monitor, error) < 0)
        return -EIO;
    return status < 0 ? FAIL_CAUSE(error, status, "cannot write the VM's state") : 0;
}

/* Leaves `version` empty if the file has no such line. Returns where the stream starts. */
static size_t read_saved_version(int file, char version[VERSION_SIZE])
{
    char start[VERSION_SIZE];
    const ssize_t size = pread(file, start, sizeof(start), 0);
    struct slice line;

    version[0] = '\0';
    if (!slice_cut((struct slice){start, (size_t)MAX(size, 0)}, '\n', &line, NULL) ||
        !slice_starts_with(line, "QEMU "))
        return 0;
    text_copy_printable(version, VERSION_SIZE, line);
    return line.size + 1;
}

int qmp_load(int monitor, int file, bool without_memory, struct error *error)
{
    char version[VERSION_SIZE], saved_version[VERSION_SIZE], line[LINE_SIZE];

    if (query_version(monitor, version, error) < 0)
        return -EIO;

    CLEANUP(fd_close) int socket = prepare_migration(monitor, without_memory, error);
    struct migration_stream stream = {.is_incoming = true,
                                      .file = file,
                                      .socket = socket,
                                      .offset = read_saved_version(file, saved_version)};
    if (socket < 0)
        return -EIO;
    if (execute(monitor, "migrate-incoming", STATE_URI, -1, &stream, line, error) == 0)
        return 0;
    if (strcmp(saved_version, version) == 0)
        return FAIL_CONTEXT(error, -EIO, "cannot load the snapshot");
    return FAIL(error, -EIO,
                "%s cannot load the snapshot, which %s made; take it again, or go back to that "
                "version",
                version, saved_version[0] ? saved_version : "another version may have");
}
