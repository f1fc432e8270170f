/* Secrets whose values come from files, which the supervisor opens and keyd polls. */
#pragma once

#include "keyd/keyd.h"

/* Follows the files that `policy` names for the sandbox, and no others. With NULL, none. */
void secret_files_subscribe(struct keyd *keyd, struct keyd_sandbox *sandbox,
                            const struct policy *policy);

/* Asks for some of the files, each in its turn. */
void secret_files_poll(struct keyd *keyd);

/* Borrows the descriptor, which is negative if the file cannot be opened. */
void secret_files_read(struct keyd *keyd, const char *path, int fd);
