/* Secrets whose values come from files, which the supervisor opens and keyd polls. */
#pragma once

#include "keyd/keyd.h"

/* Follows the files that `policy` names for the sandbox, and no others. With NULL, none. */
void files_subscribe(struct keyd *keyd, struct holder *holder, const struct policy *policy);

/* Asks for some of the files, each in its turn. */
void files_poll(struct keyd *keyd);

/* Borrows the descriptor, which is negative if the file cannot be opened. */
void files_read(struct keyd *keyd, const char *path, int fd);
