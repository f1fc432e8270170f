/*
 * Asks the user, on the terminal, about a sandbox's pending approvals. The command shares that
 * terminal and must not answer for them. So while a question is up its output is held, what was
 * typed or provoked before is thrown away, and only a whole line counts.
 */
#pragma once

#include <termios.h>

#include "cli/base/options.h"

struct questions {
    json_t *pending; /* their records, oldest first */
    int terminal;    /* open while the first of them is up, and otherwise -1 */
    struct termios before;
};

#define QUESTIONS_NONE ((struct questions){.terminal = -1})

/* Takes an `approval` record. Returns false for a new question that there is no terminal for. */
bool questions_note(struct questions *questions, const json_t *record);

/* Puts the next one up, if there is one and none is. */
void questions_pose(struct questions *questions);
/* When the terminal is ready. */
void questions_read(struct questions *questions, struct invocation *invocation);
/* Takes down the one that is up, and forgets them all. */
void questions_release(struct questions *questions);

/* `answer` is once, sandbox or deny. `reply` may be NULL. */
MUST_CHECK int questions_answer(struct invocation *invocation, const char *id, const char *answer,
                                json_t **reply, struct error *error);
