/*
 * The command line of postern-runtime. An engine puts the runtime's configured arguments first, and
 * then its own:
 *
 *     [POLICY FLAGS] [--runtime PROGRAM] [PROGRAM'S FLAGS] COMMAND [COMMAND'S FLAGS] ID
 *
 * Flags before the command may come in any order.
 */
#pragma once

#include <limits.h>

#include "cli/base/options.h"

struct runtime_arguments {
    char **own_words;             /* Postern's own flags */
    struct invocation invocation; /* the same, parsed */
    char program[PATH_MAX];       /* the wrapped runtime */
    const char **words;           /* its command line, which ends with NULL */
    size_t command_at;            /* an index into `words`; they end there if no command is given */
    const char *id;               /* the last word, which is the container's id if there is one */
    const char *log;              /* where the engine reads errors, or NULL */
};

/*
 * Fails for a command that is not known, because it could start a container. `log` is set even
 * then. The caller frees `arguments`, even on failure.
 */
MUST_CHECK int runtime_arguments_parse(char **words, struct runtime_arguments *arguments,
                                       struct error *error);
void runtime_arguments_free(struct runtime_arguments *arguments);

/* Returns the value of one of the command's flags, such as "--bundle", or NULL. */
const char *runtime_arguments_value(const struct runtime_arguments *arguments, const char *flag);
