/*
 * Asks the user, on the terminal, about a sandbox's pending approvals. The command shares that
 * terminal and must not answer for them. So while a question is up its output is held, what was
 * typed or provoked before is thrown away, and only a whole line counts.
 */
#pragma once

#include <termios.h>

#include "cli/base/options.h"

struct approval_prompt {
    json_t *pending; /* their records, oldest first */
    int terminal;    /* open while the first of them is up, and otherwise -1 */
    struct termios saved_modes;
};

#define APPROVAL_PROMPT_NONE ((struct approval_prompt){.terminal = -1})

/* Takes an `approval` record. Returns false for a new question that there is no terminal for. */
bool approval_prompt_add_record(struct approval_prompt *prompt, const json_t *record);

/* Puts the next one up, if there is one and none is. */
void approval_prompt_show_next(struct approval_prompt *prompt);
/* When the terminal is ready. */
void approval_prompt_read_answer(struct approval_prompt *prompt, struct invocation *invocation);
/* Takes down the one that is up, and forgets them all. */
void approval_prompt_release(struct approval_prompt *prompt);

/* `answer` is once, sandbox or deny. `reply` may be NULL. */
MUST_CHECK int approval_send_answer(struct invocation *invocation, const char *id,
                                    const char *answer, json_t **reply, struct error *error);
