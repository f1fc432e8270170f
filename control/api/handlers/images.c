#include "control/api/handlers/images.h"

#include <fcntl.h>
#include <unistd.h>

#include "control/api/server/stream_proxy.h"
#include "control/storage/images.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/ipc/keeper.h"

#define OUTPUT_LINE_MAX (4 * KIB)

enum {
    BUILD_WAIT_MS = 2 * 3600 * 1000
};

static json_t *read_manifest(struct control *control, const char *name)
{
    return image_name_is_valid(name) ? images_read(control, name, IMAGE_MANIFEST) : NULL;
}

void images_get(struct api_call *call)
{
    json_t *manifest = read_manifest(call->control, call->parameters[0]);
    json_t *packages =
        manifest ? images_read(call->control, call->parameters[0], IMAGE_PACKAGES) : NULL;

    json_object_set_new(manifest, "packages", packages ? packages : json_array());
    if (manifest)
        call_reply(call, 200, manifest);
    else
        call_fail(call, PROBLEM_IMAGE_UNKNOWN, "there is no image '%s'", call->parameters[0]);
}

void images_list(struct api_call *call)
{
    CLEANUP(listing_free) struct listing names = {0};
    int status = directory_list(call->control->worker.shared, "", &names);

    if (status < 0) {
        call_fail(call, PROBLEM_UNAVAILABLE, "cannot list the images: %s", strerror(-status));
        return;
    }

    json_t *all = json_array();
    for (size_t i = 0; i < names.count; i++)
        json_array_append_new(all, read_manifest(call->control, names.names[i]));
    call_reply(call, 200, json_pack("{so}", "images", all));
}

/* Takes the event. */
static void broadcast(struct image_build *build, json_t *event)
{
    CLEANUP(free_pointer) char *text = json_dumps(event, JSON_COMPACT);
    struct slice line = slice_of(text);

    json_decref(event);
    if (!text)
        return;
    text[line.size++] = '\n';
    LIST_EACH(link, &build->calls)
        if (CONTAINER_OF(link, struct api_call, waiter.link)->exchange->responded)
            exchange_send(CONTAINER_OF(link, struct api_call, waiter.link)->exchange, line);
}

/* Returns whether there may be more to read at once. */
static bool relay_output(struct image_build *build)
{
    char *room = buffer_reserve(&build->unread, OUTPUT_LINE_MAX);
    ssize_t got = room ? read(build->output.fd, room, OUTPUT_LINE_MAX) : 0;
    struct slice line;

    if (got == 0)
        watch_want(&build->output, 0);
    if (got <= 0)
        return false;
    buffer_commit(&build->unread, (size_t)got);
    while (slice_cut(buffer_slice(&build->unread), '\n', &line, NULL)) {
        if (slice_trim(line).size > 0) {
            text_copy_printable(build->last_line.text, sizeof(build->last_line.text),
                                slice_trim(line));
            broadcast(build, json_pack("{ss}", "output", build->last_line.text));
        }
        buffer_consume(&build->unread, line.size + 1);
    }
    if (buffer_size(&build->unread) >= OUTPUT_LINE_MAX)
        buffer_clear(&build->unread);
    return true;
}

static void on_output(void *owner, unsigned ready)
{
    (void)ready;
    relay_output(owner);
}

/* Takes the job: see microvm/image/main.c. */
static int start_job(struct control *control, const char *name, json_t *job, int input)
{
    struct image_build *build = &control->build;
    struct image_message request = {0};
    int ends[2];

    json_object_set_new(job, "needed", images_list_needed(control));

    CLEANUP(free_pointer) char *text = json_dumps(job, JSON_COMPACT);
    CLEANUP(fd_close) int sealed = text ? file_seal("job", slice_of(text)) : -ENOMEM;
    build->is_from_debian = strcmp(json_text(job, "action"), "build") == 0;
    json_decref(job);
    if (sealed < 0)
        return sealed;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return errno_code();

    CLEANUP(fd_close) int reading = ends[0], writing = ends[1];
    int status = fd_set_blocking(reading, false);
    if (status < 0)
        return status;
    TEXT_COPY(request.name, slice_of(name));
    TEXT_COPY(build->name, slice_of(name));
    error_format(&build->last_line, "the builder ended without a word");
    build->unread = BUFFER_UP_TO(2 * OUTPUT_LINE_MAX);
    watch_init(&build->output, control->worker.loop, fd_take(&reading), on_output, build);
    watch_want(&build->output, WATCH_READ);
    return channel_send_with(control_supervisor(control), MESSAGE_IMAGE_BUILD, &request,
                             (const int[]){input, writing, sealed}, 3);
}

static void finish_call(struct api_call *call)
{
    exchange_finish(call->exchange, NULL);
}

/* Takes the job. A call for the build that is under way joins it. */
static bool begin(struct api_call *call, const char *name, json_t *job, int input)
{
    CLEANUP(json_release) json_t *own = job;
    const struct image_build *build = &call->control->build;
    const bool joins = build->is_from_debian && strcmp(build->name, name) == 0 &&
                       strcmp(json_text(job, "action"), "build") == 0;
    int status = 0;

    if (!image_name_is_valid(name))
        call_fail(
            call, PROBLEM_BAD_REQUEST,
            "'%.70s' cannot be an image's name: use up to %d letters, digits, '.', '_' and '-'",
            name, REGISTRY_WORD_MAX - 1);
    else if (build->name[0] && !joins)
        call_fail(call, PROBLEM_AT_CAPACITY, "the image '%s' is being built; try again after it",
                  build->name);
    else if (!joins && (status = start_job(call->control, name, json_incref(own), input)) < 0)
        call_fail(call, PROBLEM_UNAVAILABLE, "cannot start the builder: %s", strerror(-status));
    else
        return true;
    return false;
}

static void stream_progress(struct api_call *call)
{
    struct http_head head = {.status = 200, .phrase = SLICE("OK")};

    http_field_add(&head.fields, "Content-Type", SLICE(JSON_LINES));
    exchange_respond(call->exchange, &head);
    call_wait(call, &call->control->build.calls, finish_call, BUILD_WAIT_MS);
}

void images_build(struct api_call *call)
{
    const char *name =
        json_object_get(call->body, "name") ? json_text(call->body, "name") : IMAGE_DEFAULT;
    struct error error;

    if (call->body && body_check_members(call->body, "name", &error) < 0)
        call_fail(call, PROBLEM_BAD_REQUEST, "%s", error.text);
    else if (begin(call, name, json_pack("{ss}", "action", "build"), -1))
        stream_progress(call);
}

static void ignore_arrival(struct stream_proxy *proxy)
{
    buffer_clear(&proxy->download);
}

/* The answer starts when the builder ends, so a client need not read while it uploads. */
static void finish_import(struct api_call *call)
{
    const struct image_build *build = &call->control->build;

    if (build->has_failed)
        call_fail(call, PROBLEM_BAD_IMAGE, "%s", build->last_line.text);
    else
        call_reply(call, 200, read_manifest(call->control, call->parameters[0]));
}

void images_import(struct api_call *call)
{
    CLEANUP(json_release) json_t *job = call_read_query(call, "user workdir");
    CLEANUP(json_release) json_t *donor = read_manifest(call->control, IMAGE_DEFAULT);

    if (job && !donor)
        call_fail(call, PROBLEM_IMAGE_UNKNOWN,
                  "an imported image takes its kernel from the image '" IMAGE_DEFAULT
                  "'; build that first");

    CLEANUP(fd_close)
    int input = job && donor ? stream_proxy_open(call, NULL, true, ignore_arrival) : -1;
    json_object_set_new(job, "action", json_string("import"));
    if (input >= 0 && begin(call, call->parameters[0], json_incref(job), input))
        call_wait(call, &call->control->build.calls, finish_import, BUILD_WAIT_MS);
}

static void finish_deleting(struct api_call *call)
{
    if (call->control->build.has_failed)
        call_fail(call, PROBLEM_UNAVAILABLE, "%s", call->control->build.last_line.text);
    else
        call_reply_no_content(call);
}

void images_delete(struct api_call *call)
{
    if (begin(call, call->parameters[0], json_pack("{ss}", "action", "remove"), -1))
        call_wait(call, &call->control->build.calls, finish_deleting, BUILD_WAIT_MS);
}

void images_finish_build(struct control *control, int status)
{
    struct image_build *build = &control->build;

    if (!build->name[0]) /* an earlier control asked for it */
        return;
    while (relay_output(build))
        continue;
    broadcast(build, status == 0 ? json_pack("{so?}", "image", read_manifest(control, build->name))
                                 : json_pack("{so}", "error",
                                             problem_describe(PROBLEM_BUILD_FAILED,
                                                              build->last_line.text, NULL)));
    watch_close(&build->output);
    buffer_free(&build->unread);
    build->name[0] = '\0';
    build->has_failed = status != 0;
    waiters_resume(&build->calls);
}
