/*
 * Reads the guest's console, which also carries the VMM's own messages. It keeps one line, to
 * explain a failure. The console closes when the VMM exits, which is how the keeper finds out.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/net/stream.h"

struct guest_console {
    struct stream stream;
    struct buffer input;
    /* A line that reports a panic or the agent's fatal error stays, whatever follows it. */
    char last_line[768];
    void (*closed)(void *owner); /* must call console_close() */
    void *owner;
};

void console_init(struct guest_console *console, void (*closed)(void *owner), void *owner);
/* Uses a duplicate of `socket`. */
MUST_CHECK int console_open(struct guest_console *console, struct event_base *loop, int socket,
                            struct error *error);
void console_close(struct guest_console *console);

bool console_shows_panic(const struct guest_console *console);
void console_forget_last_line(struct guest_console *console);
