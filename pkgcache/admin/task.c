#include "pkgcache/admin/task.h"

#include "lib/base/file.h"
#include "lib/ipc/chore.h"

#define INPUT_MAX (32 * MIB)
#define READ_SIZE (256 * KIB)

enum {
    CHORES_MAX = 16
};

static void destroy(struct chore *chore)
{
    stream_close(&chore->stream);
    chore->is_abandoned = true;
    if (chore->is_offloaded)
        return;
    if (chore->state && chore->calls->release)
        chore->calls->release(chore);
    chore->cache->chore_count--;
    json_decref(chore->wishes);
    buffer_free(&chore->input);
    buffer_free(&chore->output);
    buffer_free(&chore->frames);
    free(chore->state);
    free(chore);
}

void chore_say(struct chore *chore, json_t *line)
{
    CLEANUP(free_pointer) char *text = json_dumps(line, JSON_COMPACT);

    json_decref(line);
    buffer_format(&chore->output, "%s\n", text ? text : "{}");
}

int chore_finish(struct chore *chore, json_t *summary)
{
    chore_say(chore, json_pack("{so}", "done", summary));
    return CHORE_IS_DONE;
}

int chore_check_package(struct chore *chore)
{
    const json_t *wish = json_object_get(chore->wishes, "package");
    return wish ? selector_check_query(json_slice(wish), &chore->error) : 0;
}

bool chore_means(const struct chore *chore, struct slice purl)
{
    const json_t *wish = json_object_get(chore->wishes, "package");
    return !wish || selector_query_matches(json_slice(wish), purl);
}

static int check_wishes(struct chore *chore)
{
    const char *key;
    json_t *value;

    json_object_foreach(chore->wishes, key, value) {
        bool is_known = false;
        for (struct slice rest = slice_of(chore->calls->wishes), word;
             slice_next_word(&rest, &word);)
            is_known |= slice_is(word, key);
        if (!is_known)
            return FAIL(&chore->error, -EINVAL, "unknown member '%.40s'", key);
        if (strcmp(key, "all") == 0 ? !json_is_boolean(value) : !json_is_string(value))
            return FAIL(&chore->error, -EINVAL, "'%s' has a value of the wrong type", key);
    }
    return 0;
}

static int begin(struct chore *chore)
{
    static const struct chore_calls *const all[] = {&chore_list, &chore_prune,  &chore_verify,
                                                    &chore_warm, &chore_export, &chore_import};
    struct slice line;

    if (!slice_cut(buffer_slice(&chore->input), '\n', &line, NULL))
        return CHORE_IS_HUNGRY;

    CLEANUP(json_release) json_t *request = json_parse(line, NULL);
    buffer_consume(&chore->input, line.size + 1);
    chore->wishes = json_incref(json_object_get(request, "wishes"));
    for (size_t i = 0; i < ARRAY_SIZE(all); i++)
        if (strcmp(json_text(request, "chore"), all[i]->name) == 0)
            chore->calls = all[i];
    if (!chore->calls || !json_is_object(chore->wishes))
        return FAIL(&chore->error, -EINVAL, "the body must be an object");
    if (chore->cache->chore_count > CHORES_MAX)
        return FAIL(&chore->error, -EBUSY, "the cache is busy with %d other chores", CHORES_MAX);
    chore->state = calloc(1, chore->calls->state_size);
    return chore->state ? check_wishes(chore) : FAIL_MEMORY(&chore->error);
}

static void add_frame(struct chore *chore, enum chore_frame type, struct slice payload)
{
    buffer_add_integer(&chore->frames, type, 1);
    buffer_add_prefixed(&chore->frames, payload, 4);
}

static void take_step(struct chore *chore)
{
    if (chore->status == CHORE_IS_HUNGRY) {
        ssize_t got = stream_read(&chore->stream, &chore->input, READ_SIZE);
        if (got == -EAGAIN)
            return;
        chore->status = got > 0 ? CHORE_GOES_ON : FAIL(&chore->error, -EINVAL, "it is cut short");
    }
    if (chore->status == CHORE_GOES_ON)
        chore->status = chore->calls ? chore->calls->step(chore) : begin(chore);
    if (chore->is_offloaded)
        return;
    if (chore->output.failed)
        chore->status = FAIL_MEMORY(&chore->error);
    else if (buffer_size(&chore->output) > 0)
        add_frame(chore, CHORE_OUTPUT, buffer_slice(&chore->output));
    buffer_clear(&chore->output);
    chore->is_over = chore->status < 0 || chore->status == CHORE_IS_DONE;
    if (chore->is_over)
        add_frame(chore,
                  chore->status == CHORE_IS_DONE ? CHORE_END
                  : chore->status == -EINVAL     ? CHORE_REFUSED
                                                 : CHORE_FAILED,
                  slice_of(chore->status < 0 ? chore->error.text : ""));
}

static void on_ready(void *owner, unsigned ready)
{
    struct chore *chore = owner;

    (void)ready;
    if (buffer_size(&chore->frames) == 0 && !chore->is_over && !chore->is_offloaded)
        take_step(chore);

    int status = chore->frames.failed ? -ENOMEM : stream_flush(&chore->stream, &chore->frames);
    if (status == 0 ? chore->is_over : status != -EAGAIN)
        destroy(chore);
    else if (status == -EAGAIN || chore->status == CHORE_GOES_ON)
        stream_want(&chore->stream, WATCH_WRITE);
    else
        stream_want(&chore->stream, chore->status == CHORE_IS_HUNGRY ? WATCH_READ : 0);
}

void chore_resume(struct chore *chore)
{
    if (chore->status == CHORE_WAITS)
        chore->status = CHORE_GOES_ON;
    stream_want(&chore->stream, WATCH_WRITE);
}

struct offloaded {
    struct task task;
    struct chore *chore;
    int (*work)(struct chore *chore);
    int status;
};

static void run_work(struct task *task)
{
    struct offloaded *offloaded = CONTAINER_OF(task, struct offloaded, task);
    offloaded->status = offloaded->work(offloaded->chore);
}

static void finish_work(struct task *task)
{
    struct offloaded *offloaded = CONTAINER_OF(task, struct offloaded, task);
    struct chore *chore = offloaded->chore;

    chore->is_offloaded = false;
    chore->status = MIN(offloaded->status, (int)CHORE_GOES_ON);
    free(offloaded);
    if (chore->is_abandoned)
        destroy(chore);
    else
        chore_resume(chore);
}

int chore_offload(struct chore *chore, int (*work)(struct chore *chore))
{
    struct offloaded *offloaded = malloc(sizeof(*offloaded));

    if (offloaded)
        *offloaded = (struct offloaded){{.work = run_work, .done = finish_work}, chore, work, 0};
    chore->is_offloaded =
        offloaded && offload_submit(&chore->cache->helpers[HELPER_SLOW], &offloaded->task) == 0;
    if (chore->is_offloaded)
        return CHORE_WAITS;
    free(offloaded);
    return FAIL_MEMORY(&chore->error);
}

void chore_start(struct pkgcache *cache, int fd)
{
    struct chore *chore = fd < 0 ? NULL : malloc(sizeof(*chore));

    if (!chore) {
        fd_close(&fd);
        return;
    }
    *chore = (struct chore){cache, .input = BUFFER_UP_TO(INPUT_MAX),
                            .output = BUFFER_UP_TO(CHORE_FRAME_MAX),
                            .frames = BUFFER_UP_TO(2 * CHORE_FRAME_MAX), .status = CHORE_IS_HUNGRY};
    cache->chore_count++;
    stream_open(&chore->stream, cache->worker.loop, fd, on_ready, chore);
    stream_want(&chore->stream, WATCH_READ);
}
