/* What the operator asks of the cache. Each chore goes in short steps, so guests are served between
 * them. All but an export write JSON Lines, of which the last is {"done": {...}}. */
#pragma once

#include "lib/base/json.h"
#include "lib/net/stream.h"
#include "lib/package/selector.h"
#include "pkgcache/pkgcache.h"

/* What a step returns. A failure is -EINVAL if the caller is at fault. */
enum progress {
    CHORE_GOES_ON,
    CHORE_IS_HUNGRY, /* for more input */
    CHORE_WAITS,     /* for chore_resume() */
    CHORE_IS_DONE,
};

struct chore {
    struct pkgcache *cache;
    const struct chore_calls *calls;
    json_t *wishes;
    void *state; /* zeroed at first */
    struct buffer input, output;
    struct error error;

    /* chore.c */
    struct stream stream;
    struct buffer frames;
    int status;
    bool is_offloaded, is_abandoned, is_over;
};

struct chore_calls {
    const char *name, *wishes; /* the members that it takes, with spaces between them */
    size_t state_size;
    int (*step)(struct chore *chore);
    void (*release)(struct chore *chore); /* may be NULL */
};

extern const struct chore_calls chore_list, chore_prune, chore_verify, chore_warm, chore_export,
    chore_import;

/* Takes the descriptor. */
void chore_start(struct pkgcache *cache, int fd);

/* Has `work` run on a helper thread, where it may use the chore but not the store. Return this from
 * the step. The next one comes after it, unless it fails. */
int chore_offload(struct chore *chore, int (*work)(struct chore *chore));
void chore_resume(struct chore *chore);

/* Takes the value. */
void chore_say(struct chore *chore, json_t *line);
/* The same for the last line. Returns CHORE_IS_DONE. */
int chore_finish(struct chore *chore, json_t *summary);

/* Fails if the wish `package` is there and names none. */
MUST_CHECK int chore_check_package(struct chore *chore);
/* Whether the purl is what that wish names, which all are if there is none. */
bool chore_means(const struct chore *chore, struct slice purl);

/* Above every key. */
#define LAST_KEY "\x7f"
