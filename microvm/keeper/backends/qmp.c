#include "microvm/keeper/backends/qmp.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/net/socket.h"

/* No bandwidth limit, and no gratuitous ARP after the migration. */
#define PARAMETERS "\"max-bandwidth\":100000000000,\"announce-rounds\":0"

enum {
    REPLY_WAIT_MS = 30000,
    MIGRATION_WAIT_MS = 600000,
    STATUS_POLL_US = 1000,
    LINE_SIZE = 2 * KIB,
};

/* Peeks first and consumes only one line, so that no input is buffered between calls. */
static int read_line(int monitor, uint64_t deadline_ms, char *line, size_t size)
{
    for (size_t length = 0;;) {
        const uint64_t now_ms = clock_now_ms();
        if (now_ms >= deadline_ms ||
            poll(&(struct pollfd){monitor, POLLIN, 0}, 1, (int)(deadline_ms - now_ms)) == 0)
            return -ETIMEDOUT;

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
 * Sends a command and waits for its reply. With `awaits_migration` it also waits for the completion
 * event, which may come before or after the reply. Without it, the reply is left in `line`.
 */
static int execute(int monitor, const char *command, const char *arguments, int descriptor,
                   bool awaits_migration, char line[LINE_SIZE], struct error *error)
{
    const uint64_t deadline_ms =
        clock_now_ms() + (awaits_migration ? MIGRATION_WAIT_MS : REPLY_WAIT_MS);
    int status = send_command(monitor, command, arguments, descriptor);
    char printable[300];

    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot reach QEMU");
    for (bool awaits_reply = true; awaits_reply || awaits_migration;) {
        status = read_line(monitor, deadline_ms, line, LINE_SIZE);
        if (status < 0)
            return FAIL_CAUSE(error, status, "QEMU did not answer '%s'", command);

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
    return execute(monitor, command, arguments, descriptor, false, line, error);
}

/* QEMU reports "completed" shortly before it would accept a command to resume the guest. */
static int wait_until_resumable(int monitor, struct error *error)
{
    const uint64_t deadline_ms = clock_now_ms() + REPLY_WAIT_MS;
    char line[LINE_SIZE];

    for (; clock_now_ms() < deadline_ms; usleep(STATUS_POLL_US)) {
        const int status = execute(monitor, "query-status", "", -1, false, line, error);
        if (status < 0 || !strstr(line, "\"finish-migrate\""))
            return status;
    }
    return FAIL(error, -ETIMEDOUT, "QEMU did not finish saving the VM");
}

int qmp_migrate(int monitor, bool is_incoming, int file, bool without_memory, struct error *error)
{
    char capabilities[200], line[LINE_SIZE];

    TEXT_FORMAT(capabilities,
                "\"capabilities\":[{\"capability\":\"events\",\"state\":true},"
                "{\"capability\":\"x-ignore-shared\",\"state\":%s}]",
                without_memory ? "true" : "false");
    if (qmp_execute(monitor, "migrate-set-capabilities", capabilities, -1, error) < 0 ||
        qmp_execute(monitor, "getfd", "\"fdname\":\"state\"", file, error) < 0 ||
        qmp_execute(monitor, "migrate-set-parameters", PARAMETERS, -1, error) < 0)
        return -EIO;

    const int status = execute(monitor, is_incoming ? "migrate-incoming" : "migrate",
                               "\"uri\":\"fd:state\"", -1, true, line, error);
    return status < 0 || is_incoming ? status : wait_until_resumable(monitor, error);
}
