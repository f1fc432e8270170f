/* Tells the user of a sandbox's denials as they happen, each once. */
#pragma once

#include "cli/api/client.h"
#include "cli/exec/approval_prompt.h"

struct denial_feed {
    struct invocation *invocation;
    const json_t *sandbox;
    struct api_response stream; /* read it with denials_read() when its descriptor is ready */
    uint64_t last_seq;
    json_t *shown;
    size_t count;
    const char *line_end;
    struct approval_prompt *prompt; /* which get the `approval` records, while a command runs */
};

/* Opens the stream if it is not open. A failure leaves it closed, for a later try. */
void denial_feed_follow(struct denial_feed *feed);
void denial_feed_read(struct denial_feed *feed);

/* Shows those that the stream had not brought yet. If this fails, `count` may be too low. */
MUST_CHECK int denial_feed_finish(struct denial_feed *feed, struct error *error);
void denial_feed_release(struct denial_feed *feed);
