#include "microvm/keeper/guest/console.h"

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "microvm/protocol/agent_environment.h"

#define CONSOLE_LINE_MAX (4 * KIB)

void console_init(struct guest_console *console, void (*closed)(void *owner), void *owner)
{
    *console = (struct guest_console){
        .input = BUFFER_UP_TO(2 * CONSOLE_LINE_MAX), .closed = closed, .owner = owner};
}

bool console_shows_panic(const struct guest_console *console)
{
    return strstr(console->last_line, "Kernel panic") != NULL;
}

void console_forget_last_line(struct guest_console *console)
{
    console->last_line[0] = '\0';
}

static void keep_line(struct guest_console *console, struct slice line)
{
    const bool has_cause =
        console_shows_panic(console) || strstr(console->last_line, AGENT_FATAL_PREFIX);

    if (!has_cause && line.size > 0)
        text_copy_printable(console->last_line, sizeof(console->last_line), line);
}

static void on_socket(void *owner, unsigned ready)
{
    struct guest_console *console = owner;
    const ssize_t got = stream_read(&console->stream, &console->input, CONSOLE_LINE_MAX);

    (void)ready;
    for (struct slice line; slice_cut(buffer_slice(&console->input), '\n', &line, NULL);) {
        keep_line(console, slice_trim(line));
        buffer_consume(&console->input, line.size + 1);
    }
    if (buffer_size(&console->input) >= CONSOLE_LINE_MAX)
        buffer_clear(&console->input);
    if (got <= 0 && got != -EAGAIN)
        console->closed(console->owner);
}

int console_open(struct guest_console *console, struct event_base *loop, int socket,
                 struct error *error)
{
    const int fd = fd_duplicate(socket);

    if (fd < 0)
        return FAIL(error, fd, "its channels cannot be used");
    stream_open(&console->stream, loop, fd, on_socket, console);
    stream_want(&console->stream, WATCH_READ);
    return 0;
}

void console_close(struct guest_console *console)
{
    stream_close(&console->stream);
}
