/*
 * Runs the operator's `postern cache` commands. An admin task proceeds in short steps, so that
 * guests are served in between. Every task except export writes JSON Lines, the last of which is
 * {"done": {...}}.
 */
#pragma once

#include "lib/base/json.h"
#include "lib/net/stream.h"
#include "lib/package/selector.h"
#include "pkgcache/pkgcache.h"

/* The result of a step. A step fails with -EINVAL if the operator's input is at fault. */
enum progress {
    CHORE_GOES_ON,
    CHORE_IS_HUNGRY, /* run the next step when more input has arrived */
    CHORE_WAITS,     /* run the next step after admin_task_resume() */
    CHORE_IS_DONE,
};

struct chore {
    struct pkgcache *cache;
    const struct chore_calls *calls;
    json_t *wishes;
    void *state; /* the command's own state, initially zeroed */
    struct buffer input, output;
    struct error error;

    /* Private to task.c. */
    struct stream stream;
    struct buffer frames;
    int status;
    bool is_offloaded, is_abandoned, is_over;
};

struct chore_calls {
    const char *name, *wishes; /* `options` lists the accepted options, separated by spaces */
    size_t state_size;
    int (*step)(struct chore *chore);
    void (*release)(struct chore *chore); /* may be NULL */
};

extern const struct chore_calls chore_list, chore_prune, chore_verify, chore_warm, chore_export,
    chore_import;

/* Starts a task on a socket from control. Takes ownership of the descriptor. */
void chore_start(struct pkgcache *cache, int fd);

/*
 * Runs `work` on a helper thread, where it may use the task but not the store. The step must return
 * this function's result. The next step runs when `work` has succeeded.
 */
int chore_offload(struct chore *chore, int (*work)(struct chore *chore));
void chore_resume(struct chore *chore);

/* Writes one line of output. Takes ownership of `line`. */
void chore_say(struct chore *chore, json_t *line);
/* Writes the last line, taking ownership of `summary`. Returns ADMIN_DONE. */
int chore_finish(struct chore *chore, json_t *summary);

/* Fails if the option `package` is present and is not a valid query. */
MUST_CHECK int chore_check_package(struct chore *chore);
/* Whether the purl matches the option `package`. Without that option, every purl matches. */
bool chore_means(const struct chore *chore, struct slice purl);

/* Sorts after every store key. */
#define LAST_KEY "\x7f"
