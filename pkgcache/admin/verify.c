/*
 * `postern cache verify`: hashes every object again, and removes those that do not match their
 * names.
 */
#include <unistd.h>

#include "lib/base/file.h"
#include "pkgcache/admin/task.h"

#define STEP_SIZE MIB

struct check {
    struct stock stock;
    struct hasher *hasher;
    bool is_reading;
    int file;
    uint64_t read, count, size, spoilt;
};

static void conclude(struct chore *chore, struct check *check, const char *fault)
{
    const struct digest digest = hasher_finish(check->hasher);
    const struct object *object = &check->stock.object;

    if (!fault && (check->read != object->size || !digest_equal(&digest, &object->digest)))
        fault = "its contents have changed";
    if (fault) {
        chore_say(chore, json_pack("{ss+ ss}", "digest",
                                   "sha256:", digest_format(&object->digest).text, "fault", fault));
        store_remove(&chore->cache->store, object);
        check->spoilt++;
    }
    check->count++;
    check->size += object->size;
    check->is_reading = false;
    fd_close(&check->file);
}

static int step(struct chore *chore)
{
    struct check *check = chore->state;

    if (!check->hasher && !(check->hasher = hasher_new()))
        return FAIL_MEMORY(&chore->error);
    if (!check->is_reading) {
        if (!store_next_object(&chore->cache->store, &check->stock))
            return chore_finish(chore, json_pack("{sI sI sI}", "files", (json_int_t)check->count,
                                                 "size", (json_int_t)check->size, "spoilt",
                                                 (json_int_t)check->spoilt));
        check->file = store_peek(&chore->cache->store, &check->stock.object);
        check->read = 0;
        check->is_reading = true;
    }
    if (check->file < 0 && check->file != -ENOENT)
        return FAIL_CAUSE(&chore->error, check->file, "cannot open a file of the cache");

    char *room = buffer_reserve(&chore->input, STEP_SIZE);
    if (!room)
        return FAIL_MEMORY(&chore->error);

    const ssize_t got = check->file < 0 ? -1 : read(check->file, room, STEP_SIZE);
    hasher_add(check->hasher, (struct slice){room, (size_t)MAX(got, 0)});
    check->read += (size_t)MAX(got, 0);
    if (got <= 0)
        conclude(chore, check,
                 got == 0          ? NULL
                 : check->file < 0 ? "it is missing"
                                   : "it cannot be read");
    return CHORE_GOES_ON;
}

static void release(struct chore *chore)
{
    struct check *check = chore->state;

    hasher_free(&check->hasher);
    if (check->is_reading)
        fd_close(&check->file);
}

const struct chore_calls chore_verify = {"verify", "", sizeof(struct check), step, release};
