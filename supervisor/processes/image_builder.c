#include "supervisor/processes/image_builder.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/confine/process.h"
#include "lib/ipc/protocol/keeper.h"

/* The descriptors of MESSAGE_IMAGE_BUILD. */
enum {
    BUILD_INPUT,
    BUILD_OUTPUT,
    BUILD_JOB,
};

static int spawn(struct image_builder_process *builder, const struct message *message,
                 struct error *error)
{
    const struct image_message *request = &message->body.image;
    char path[PATH_MAX];

    if (geteuid() != 0)
        return FAIL(error, -EPERM, "building an image needs a gateway that runs as root");
    if (builder->pid > 0)
        return FAIL(error, -EBUSY, "another image is being built; try again when it is done");
    if (!registry_name_is_valid(slice_of(request->name)))
        return FAIL(error, -EINVAL, "that is not an image's name");

    int status = process_find_own_program("postern-image", path, sizeof(path), error);
    if (status < 0)
        return status;

    const int descriptors[] = {
        [STDIN_FILENO] = message->descriptors[BUILD_INPUT],
        [STDOUT_FILENO] = message->descriptors[BUILD_OUTPUT],
        [STDERR_FILENO] = message->descriptors[BUILD_OUTPUT],
        [KEEPER_FD_SETTINGS] = builder->settings->sealed[RECIPIENT_IMAGE_BUILDER],
        [KEEPER_FD_IMAGES] = builder->state->images,
        [KEEPER_FD_LAUNCH_SPEC] = message->descriptors[BUILD_JOB],
    };
    /* The builder inherits the whole environment, because apt may need the proxy variables. */
    const struct process_options launch = {
        .arguments = (const char *const[]){path, request->name, NULL},
        .descriptors = descriptors,
        .descriptor_count = ARRAY_SIZE(descriptors),
        .own_session = true,
        .dies_with_parent = true,
    };
    pid_t pid = process_start(&launch, error);
    if (pid < 0)
        return pid;
    builder->pid = pid;
    builder->request = *request;
    return 0;
}

void image_builder_start(struct image_builder_process *builder, const struct message *message)
{
    struct image_message reply = message->body.image;
    struct error error;

    reply.status = spawn(builder, message, &error);
    if (reply.status == 0)
        return;
    dprintf(message->descriptors[BUILD_OUTPUT], "%s\n", error.text);
    channel_send(builder->control, MESSAGE_IMAGE_BUILT, &reply);
}

void image_builder_cancel(struct image_builder_process *builder)
{
    if (builder->pid > 0)
        kill(builder->pid, SIGKILL);
}

bool image_builder_handle_exit(struct image_builder_process *builder, pid_t pid, int wait_status)
{
    if (pid != builder->pid)
        return false;
    builder->pid = 0;
    builder->request.status = wait_status == 0 ? 0 : -EIO;
    /* Send out the new image's registries before control reports that the image is ready. */
    settings_read_images(builder->settings);
    channel_send(builder->control, MESSAGE_IMAGE_BUILT, &builder->request);
    return true;
}
