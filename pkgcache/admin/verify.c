/*
 * `postern cache verify`: hashes every object again, and removes those that do not match their
 * names.
 */
#include <unistd.h>

#include "lib/base/file.h"
#include "pkgcache/admin/task.h"

#define STEP_SIZE MIB

struct cache_verify_state {
    struct object_cursor cursor;
    struct hasher *hasher;
    bool is_reading;
    int file;
    uint64_t read, count, size, corrupt;
};

static void finish_object(struct admin_task *task, struct cache_verify_state *state,
                          const char *problem)
{
    const struct digest digest = hasher_finish(state->hasher);
    const struct store_object *object = &state->cursor.object;

    if (!problem && (state->read != object->size || !digest_equal(&digest, &object->digest)))
        problem = "its contents have changed";
    if (problem) {
        admin_task_write_line(task, json_pack("{ss+ ss}", "digest",
                                              "sha256:", digest_format(&object->digest).text,
                                              "fault", problem));
        store_remove(&task->cache->store, object);
        state->corrupt++;
    }
    state->count++;
    state->size += object->size;
    state->is_reading = false;
    fd_close(&state->file);
}

static int step(struct admin_task *task)
{
    struct cache_verify_state *state = task->state;

    if (!state->hasher && !(state->hasher = hasher_new()))
        return FAIL_MEMORY(&task->error);
    if (!state->is_reading) {
        if (!store_next_object(&task->cache->store, &state->cursor))
            return admin_task_finish(
                task, json_pack("{sI sI sI}", "files", (json_int_t)state->count, "size",
                                (json_int_t)state->size, "spoilt", (json_int_t)state->corrupt));
        state->file = store_peek_object(&task->cache->store, &state->cursor.object);
        state->read = 0;
        state->is_reading = true;
    }
    if (state->file < 0 && state->file != -ENOENT)
        return FAIL_CAUSE(&task->error, state->file, "cannot open a file of the cache");

    char *room = buffer_reserve(&task->input, STEP_SIZE);
    if (!room)
        return FAIL_MEMORY(&task->error);

    const ssize_t got = state->file < 0 ? -1 : read(state->file, room, STEP_SIZE);
    hasher_add(state->hasher, (struct slice){room, (size_t)MAX(got, 0)});
    state->read += (size_t)MAX(got, 0);
    if (got == 0)
        finish_object(task, state, NULL);
    else if (got < 0)
        finish_object(task, state, state->file < 0 ? "it is missing" : "it cannot be read");
    return ADMIN_CONTINUE;
}

static void release(struct admin_task *task)
{
    struct cache_verify_state *state = task->state;

    hasher_free(&state->hasher);
    if (state->is_reading)
        fd_close(&state->file);
}

const struct admin_command admin_verify = {"verify", "", sizeof(struct cache_verify_state), step,
                                           release};
