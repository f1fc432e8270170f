/* Tells the user of a sandbox's denials as they happen, each once. */
#pragma once

#include "cli/api/client.h"
#include "cli/exec/approval_prompt.h"

struct denials {
    struct invocation *invocation;
    const json_t *sandbox;
    struct response stream; /* read it with denials_read() when its descriptor is ready */
    uint64_t last_seq;
    json_t *shown;
    size_t count;
    const char *line_end;
    struct questions *questions; /* which get the `approval` records, while a command runs */
};

/* Opens the stream if it is not open. A failure leaves it closed, for a later try. */
void denials_follow(struct denials *denials);
void denials_read(struct denials *denials);

/* Shows those that the stream had not brought yet. If this fails, `count` may be too low. */
MUST_CHECK int denials_finish(struct denials *denials, struct error *error);
void denials_release(struct denials *denials);
