/* Connects the user's terminal to a command in a sandbox. */
#pragma once

#include <termios.h>

#include "lib/formats/json.h"

struct local_terminal {
    bool streams[3]; /* which of stdin, stdout and stderr are the terminal */
    bool is_raw;
    struct termios saved_modes;
};

/* Adds `terminal` and TERM to an exec request, if stdout is a terminal. */
void terminal_add_to_request(struct local_terminal *terminal, json_t *request);

/* Switches to raw mode if the command's stdin is the terminal, so that each key is sent at once. */
void terminal_make_raw(struct local_terminal *terminal);
void terminal_restore(struct local_terminal *terminal);

/* Returns a new object {"rows": R, "columns": C}. */
json_t *terminal_size(void);

/* Whether this process is in the background, where reading the terminal would stop it (SIGTTIN). */
bool terminal_forbids_input(void);
