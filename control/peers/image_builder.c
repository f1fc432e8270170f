#include "control/peers/image_builder.h"

#include <fcntl.h>
#include <unistd.h>

#include "control/base/waiter.h"
#include "lib/base/file.h"

#define OUTPUT_LINE_MAX (4 * KIB)

/* Returns the set of image digests that sandboxes and snapshots depend on. */
static json_t *list_needed_images(struct sandbox_registry *registry)
{
    CLEANUP(json_release) json_t *snapshots = db_storage_list(registry->db, STORAGE_SNAPSHOT, NULL);
    json_t *needed = json_object();
    const json_t *snapshot;
    size_t i;

    json_array_foreach(snapshots, i, snapshot)
        json_object_set_new(needed, json_text(snapshot, "digest"), json_true());
    SANDBOXES_EACH(link, registry)
        if (sandbox_of(link)->vm && !sandbox_is_spare(sandbox_of(link)))
            json_object_set_new(needed, sandbox_of(link)->vm->spec.digest, json_true());
    return needed;
}

/* Returns whether there may be more to read at once. */
static bool read_output(struct image_builder_client *builder)
{
    char *room = buffer_reserve(&builder->unread, OUTPUT_LINE_MAX);
    ssize_t got = room ? read(builder->output.fd, room, OUTPUT_LINE_MAX) : 0;
    struct slice line;

    if (got == 0)
        watch_want(&builder->output, 0);
    if (got <= 0)
        return false;
    buffer_commit(&builder->unread, (size_t)got);
    while (slice_cut(buffer_slice(&builder->unread), '\n', &line, NULL)) {
        if (slice_trim(line).size > 0) {
            text_copy_printable(builder->last_line, sizeof(builder->last_line), slice_trim(line));
            builder->on_output(&builder->waiters, builder->last_line);
        }
        buffer_consume(&builder->unread, line.size + 1);
    }
    if (buffer_size(&builder->unread) >= OUTPUT_LINE_MAX)
        buffer_clear(&builder->unread);
    return true;
}

static void on_readable(void *owner, unsigned ready)
{
    (void)ready;
    read_output(owner);
}

static int start_job(struct image_builder_client *builder, const char *name, json_t *job, int input)
{
    struct control_process *process = builder->registry->process;
    struct image_message request = {0};
    int ends[2];

    json_object_set_new(job, "needed", list_needed_images(builder->registry));

    CLEANUP(free_pointer) char *text = json_dumps(job, JSON_COMPACT);
    CLEANUP(fd_close) int sealed = text ? file_seal("job", slice_of(text)) : -ENOMEM;

    if (sealed < 0)
        return sealed;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return errno_code();

    CLEANUP(fd_close) int read_end = ends[0], write_end = ends[1];
    const int status = fd_set_blocking(read_end, false);

    if (status < 0)
        return status;
    TEXT_COPY(request.name, slice_of(name));
    TEXT_COPY(builder->name, slice_of(name));
    TEXT_COPY(builder->last_line, SLICE("the builder ended without a word"));
    builder->unread = BUFFER_UP_TO(2 * OUTPUT_LINE_MAX);
    watch_init(&builder->output, process->worker.loop, fd_take(&read_end), on_readable, builder);
    watch_want(&builder->output, WATCH_READ);
    return channel_send_with(control_supervisor(process), MESSAGE_IMAGE_BUILD, &request,
                             (const int[]){input, write_end, sealed}, 3);
}

int image_builder_start(struct image_builder_client *builder, const char *name, json_t *job,
                        int input, struct error *error)
{
    const bool is_build = strcmp(json_text(job, "action"), "build") == 0;

    if (!image_name_is_valid(name))
        return FAIL(
            error, -EINVAL,
            "'%.70s' cannot be an image's name: use up to %d letters, digits, '.', '_' and '-'",
            name, REGISTRY_WORD_MAX - 1);
    if (is_build && builder->is_joinable && strcmp(builder->name, name) == 0)
        return 0;
    if (image_builder_is_busy(builder))
        return FAIL(error, -EDQUOT, "the image '%s' is being built; try again after it",
                    builder->name);
    builder->is_joinable = is_build;

    const int status = start_job(builder, name, job, input);

    return status < 0 ? FAIL(error, -EIO, "cannot start the builder: %s", strerror(-status)) : 0;
}

void image_builder_on_exit(struct image_builder_client *builder, int status)
{
    char name[sizeof(builder->name)];

    if (!image_builder_is_busy(builder)) /* an earlier control started that job */
        return;
    while (read_output(builder))
        continue;
    watch_close(&builder->output);
    buffer_free(&builder->unread);
    TEXT_COPY(name, slice_of(builder->name));
    builder->name[0] = '\0';
    waiters_resume(&builder->waiters,
                   &(struct image_job_result){name, status != 0, builder->last_line});
}
