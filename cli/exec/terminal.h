/* The user's terminal, lent to a command in a sandbox. */
#pragma once

#include <termios.h>

#include "lib/base/json.h"

struct local_terminal {
    bool streams[3]; /* which of the command's are its terminal */
    bool is_raw;
    struct termios saved_modes;
};

/* Adds `terminal` and TERM to an exec request, if stdout is a terminal. */
void terminal_add_to_request(struct local_terminal *terminal, json_t *request);

/* Passes every key on as it is typed, if the command reads from the terminal. */
void terminal_make_raw(struct local_terminal *terminal);
void terminal_restore(struct local_terminal *terminal);

/* {"rows": R, "columns": C} */
json_t *terminal_size(void);

/* Reading a terminal from the background would stop this process. */
bool terminal_forbids_input(void);
