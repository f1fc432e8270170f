#include "cli/exec/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

json_t *terminal_size(void)
{
    struct winsize size = {0};

    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return json_pack("{si si}", "rows", size.ws_row, "columns", size.ws_col);
}

bool terminal_forbids_input(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

/* If stdout is a pipe, leave the terminal's modes to the pipe's reader, which may be a pager. */
void terminal_add_to_request(struct local_terminal *terminal, json_t *request)
{
    if (!isatty(STDOUT_FILENO))
        return;

    json_t *description = terminal_size(), *streams = json_array();
    for (int fd = 0; fd < 3; fd++) {
        terminal->streams[fd] = isatty(fd) && !(fd == STDIN_FILENO && terminal_forbids_input());
        if (terminal->streams[fd])
            json_array_append_new(streams, json_integer(fd));
    }
    json_object_set_new(description, "streams", streams);
    json_object_set_new(request, "terminal", description);

    CLEANUP(json_release) json_t *defaults = json_pack("{ss*}", "TERM", getenv("TERM"));
    if (json_object_update_missing(json_object_get(request, "env"), defaults) < 0)
        json_object_set(request, "env", defaults);
}

void terminal_make_raw(struct local_terminal *terminal)
{
    if (!terminal->streams[STDIN_FILENO] || tcgetattr(STDIN_FILENO, &terminal->saved_modes) < 0)
        return;

    struct termios raw = terminal->saved_modes;
    cfmakeraw(&raw);
    terminal->is_raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
}

void terminal_restore(struct local_terminal *terminal)
{
    if (terminal->is_raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &terminal->saved_modes);
    terminal->is_raw = false;
}
