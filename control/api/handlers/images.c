/* /v1/images. */
#include "control/storage/images.h"
#include "control/api/handlers/handlers.h"
#include "control/api/server/call.h"
#include "control/api/server/problem.h"
#include "control/api/server/stream_proxy.h"
#include "control/base/body.h"
#include "control/peers/image_builder.h"
#include "lib/base/file.h"

enum {
    BUILD_WAIT_MS = 2 * 3600 * 1000
};

void images_get(struct api_call *call)
{
    json_t *manifest = images_read_manifest(&call->control->process, call->parameters[0]);
    json_t *packages =
        manifest ? images_read(&call->control->process, call->parameters[0], IMAGE_PACKAGES) : NULL;

    json_object_set_new(manifest, "packages", packages ? packages : json_array());
    if (manifest)
        call_reply(call, 200, manifest);
    else
        call_fail(call, PROBLEM_IMAGE_UNKNOWN, "there is no image '%s'", call->parameters[0]);
}

void images_list(struct api_call *call)
{
    CLEANUP(listing_free) struct directory_listing names = {0};
    int status = directory_list(call->control->process.worker.shared, "", &names);

    if (status < 0) {
        call_fail(call, PROBLEM_UNAVAILABLE, "cannot list the images: %s", strerror(-status));
        return;
    }

    json_t *all = json_array();
    for (size_t i = 0; i < names.count; i++)
        json_array_append_new(all, images_read_manifest(&call->control->process, names.names[i]));
    call_reply(call, 200, json_pack("{so}", "images", all));
}

/* Takes `event`. */
static void send_event(struct api_call *call, json_t *event)
{
    CLEANUP(free_pointer) char *text = json_dumps(event, JSON_COMPACT);
    struct slice line = slice_of(text);

    json_decref(event);
    if (!text)
        return;
    text[line.size++] = '\n';
    exchange_send(call->exchange, line);
}

void images_relay_output(struct list *waiters, const char *line)
{
    LIST_EACH(link, waiters) {
        struct api_call *call = CONTAINER_OF(link, struct api_call, waiter.link);

        if (call->exchange->responded)
            send_event(call, json_pack("{ss}", "output", line));
    }
}

/* Returns false if the call has failed. Otherwise `next` gets a struct image_job_result. */
static bool run_job(struct api_call *call, const char *name, json_t *job, int input,
                    call_result_step *next)
{
    struct image_builder_client *builder = &call->control->image_builder;
    struct error error;
    const int status = image_builder_start(builder, name, job, input, &error);

    if (status < 0)
        call_fail_with_error(call, status, &error);
    else
        call_wait_for_result(call, &builder->waiters, next, BUILD_WAIT_MS);
    return status == 0;
}

static void finish_building(struct api_call *call, const void *result)
{
    const struct image_job_result *job = result;

    if (job->has_failed)
        send_event(call, json_pack("{so}", "error",
                                   problem_describe(PROBLEM_BUILD_FAILED, job->last_line, NULL)));
    else
        send_event(call, json_pack("{so?}", "image",
                                   images_read_manifest(&call->control->process, job->name)));
    exchange_finish(call->exchange, NULL);
}

void images_build(struct api_call *call)
{
    const char *name =
        json_object_get(call->body, "name") ? json_text(call->body, "name") : IMAGE_DEFAULT;
    CLEANUP(json_release) json_t *job = json_pack("{ss}", "action", "build");
    struct http_head head = {.status = 200, .phrase = SLICE("OK")};
    struct error error;

    if (call->body && body_check_members(call->body, "name", &error) < 0) {
        call_fail(call, PROBLEM_BAD_REQUEST, "%s", error.text);
    } else if (run_job(call, name, job, -1, finish_building)) {
        http_field_add(&head.fields, "Content-Type", SLICE(JSON_LINES));
        exchange_respond(call->exchange, &head);
    }
}

static void discard_data(struct stream_proxy *proxy)
{
    buffer_clear(&proxy->download);
}

/*
 * The response starts only when the builder has ended, so a client need not read while it uploads.
 */
static void finish_importing(struct api_call *call, const void *result)
{
    const struct image_job_result *job = result;

    if (job->has_failed)
        call_fail(call, PROBLEM_BAD_IMAGE, "%s", job->last_line);
    else
        call_reply(call, 200, images_read_manifest(&call->control->process, job->name));
}

void images_import(struct api_call *call)
{
    CLEANUP(json_release) json_t *job = call_read_query(call, "user workdir");
    CLEANUP(json_release)
    json_t *kernel_source = images_read_manifest(&call->control->process, IMAGE_DEFAULT);

    if (!job)
        return;
    if (!kernel_source) {
        call_fail(call, PROBLEM_IMAGE_UNKNOWN,
                  "an imported image takes its kernel from the image '" IMAGE_DEFAULT
                  "'; build that first");
        return;
    }

    CLEANUP(fd_close) int input = stream_proxy_open(call, NULL, true, discard_data);

    json_object_set_new(job, "action", json_string("import"));
    if (input >= 0)
        run_job(call, call->parameters[0], job, input, finish_importing);
}

static void finish_deleting(struct api_call *call, const void *result)
{
    const struct image_job_result *job = result;

    if (job->has_failed)
        call_fail(call, PROBLEM_UNAVAILABLE, "%s", job->last_line);
    else
        call_reply_no_content(call);
}

void images_delete(struct api_call *call)
{
    CLEANUP(json_release) json_t *job = json_pack("{ss}", "action", "remove");

    run_job(call, call->parameters[0], job, -1, finish_deleting);
}
