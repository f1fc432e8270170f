#include "cli/exec/approval_prompt.h"

#include <fcntl.h>
#include <unistd.h>

#include "cli/api/client.h"
#include "cli/render/output.h"
#include "cli/render/record_text.h"
#include "lib/base/file.h"
#include "lib/base/log.h"

/* Ends any sequence that the command has left open, and any colour or character set. */
#define TERMINAL_RESET "\030\033\\\033[0m\033(B\017"
#define CHOICES "[o]nce, for this [s]andbox, or [d]eny, then Enter: "

enum {
    REPLY_WAIT_US = 150000 /* for the terminal's own answers to what the command has asked it */
};

int questions_answer(struct invocation *invocation, const char *id, const char *answer,
                     json_t **reply, struct error *error)
{
    const struct target target = client_target("/v1/approvals/", id, "");
    CLEANUP(json_release) json_t *body = json_pack("{ss}", "answer", answer);

    return client_call(invocation,
                       &(struct request){"POST", target.text, .body = body, .once = true}, reply,
                       error);
}

static bool has_terminal(void)
{
    return isatty(STDERR_FILENO) && tcgetpgrp(STDERR_FILENO) == getpgrp();
}

static void take_down(struct questions *questions, const char *words)
{
    if (questions->terminal < 0)
        return;
    fputs(words, stderr);
    fflush(stderr);
    tcsetattr(questions->terminal, TCSAFLUSH, &questions->before);
    fd_close(&questions->terminal);
}

bool questions_note(struct questions *questions, const json_t *record)
{
    const char *event = json_text(record, "event");

    if (strcmp(event, "ask") == 0 && !has_terminal())
        return false;
    if (!questions->pending)
        questions->pending = json_array();
    if (strcmp(event, "ask") == 0)
        json_array_append(questions->pending, (json_t *)record);
    for (size_t i = 0; strcmp(event, "ask") != 0 && i < json_array_size(questions->pending); i++) {
        if (strcmp(json_text(json_array_get(questions->pending, i), "approval"),
                   json_text(record, "approval")) != 0)
            continue;
        if (i == 0)
            take_down(questions, strcmp(event, "timeout") == 0    ? "(no answer)\n"
                                 : strcmp(event, "withdraw") == 0 ? "(no longer asked)\n"
                                                                  : "(answered elsewhere)\n");
        json_array_remove(questions->pending, i);
    }
    return true;
}

void questions_pose(struct questions *questions)
{
    CLEANUP(buffer_free) struct buffer subject = BUFFER_UP_TO(4 * KIB);

    if (questions->terminal >= 0 || json_array_size(questions->pending) == 0 || !has_terminal())
        return;
    questions->terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (tcgetattr(questions->terminal, &questions->before) < 0) {
        fd_close(&questions->terminal);
        return;
    }

    struct termios cooked = questions->before;
    cooked.c_iflag |= ICRNL;
    cooked.c_oflag |= OPOST | ONLCR;
    cooked.c_lflag |= ICANON | ECHO | ECHOE | ISIG;
    fputs(TERMINAL_RESET, stderr);
    fflush(stderr);
    usleep(REPLY_WAIT_US);
    tcsetattr(questions->terminal, TCSAFLUSH, &cooked);
    story_add_subject(json_array_get(questions->pending, 0), &subject);
    fputs("\npostern: ", stderr);
    print_text(stderr, TINT_WARNING, 0, "allow ");
    print_text(stderr, TINT_WARNING, 0, buffer_text(&subject));
    fputs("? " CHOICES, stderr);
    fflush(stderr);
}

static const char *understand(struct slice line)
{
    static const char *const words[][2] = {
        {"o", "once"},    {"once", "once"},       {"y", "once"}, {"yes", "once"},
        {"s", "sandbox"}, {"sandbox", "sandbox"}, {"d", "deny"}, {"deny", "deny"},
        {"n", "deny"},    {"no", "deny"},         {"", "deny"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (slice_is_nocase(slice_trim(line), words[i][0]))
            return words[i][1];
    return NULL;
}

void questions_read(struct questions *questions, struct invocation *invocation)
{
    char line[4 * KIB];
    const ssize_t got = read(questions->terminal, line, sizeof(line));
    const char *answer = understand((struct slice){line, (size_t)MAX(got, 0)});
    struct error error;

    if (got < 0 && errno == EAGAIN)
        return;
    if (!answer) {
        fputs("postern: " CHOICES, stderr);
        fflush(stderr);
        return;
    }
    if (questions_answer(invocation, json_text(json_array_get(questions->pending, 0), "approval"),
                         answer, NULL, &error) < 0)
        log_line("%s", error.text);
    take_down(questions, got > 0 ? "" : "\n");
    json_array_remove(questions->pending, 0);
}

void questions_release(struct questions *questions)
{
    take_down(questions, "(the command has ended)\n");
    json_release(&questions->pending);
}
