#include "cli/client.h"
#include "cli/commands/commands.h"
#include "cli/output.h"
#include "cli/wishes.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/ipc/keeper.h"

int image_build(struct invocation *invocation, const char *name, json_t **manifest,
                struct error *error)
{
    CLEANUP(response_release) struct response response = RESPONSE_NONE;
    CLEANUP(json_release) json_t *request = json_object(), *event = NULL;
    int status = wishes_set(request, "name", slice_of(name), error);

    if (status == 0)
        status = client_open(invocation, &(struct request){"POST", "/v1/images", .body = request},
                             &response, error);
    while (status == 0 && (status = response_read_json(&response, &event, error)) == 0 &&
           json_object_get(event, "output")) {
        print_progress(json_text(event, "output"));
        json_release(&event);
    }
    print_progress("");
    if (status == 0 && !json_object_get(event, "image"))
        return FAIL(error, -EIO, "cannot build the image: %s",
                    json_text(json_object_get(event, "error"), "detail"));
    if (status == 0 && manifest)
        *manifest = json_incref(json_object_get(event, "image"));
    return status;
}

static void print_images(const json_t *images)
{
    CLEANUP(json_release)
    json_t *rows = json_pack("[[sssss]]", "NAME", "SUITE", "KERNEL", "SIZE", "CREATED");
    const json_t *image;
    size_t i;

    json_array_foreach(images, i, image)
        json_array_append_new(rows, json_pack("[sssss]", json_text(image, "name"),
                                              json_text(image, "suite"), json_text(image, "kernel"),
                                              units_format_size(json_count(image, "size")).text,
                                              json_text(image, "created")));
    print_table(rows);
}

int command_image_build(struct invocation *invocation, struct error *error)
{
    const char *name = invocation->operand_count > 0 ? invocation->operands[0] : IMAGE_DEFAULT;
    CLEANUP(json_release) json_t *manifest = NULL;
    int status = image_build(invocation, name, &manifest, error);
    CLEANUP(json_release) json_t *one = json_pack("[O*]", manifest);

    if (status == 0 && option_value(invocation, OPTION_JSON))
        print_json(manifest);
    else if (status == 0)
        print_images(one);
    return status;
}

int command_image_ls(struct invocation *invocation, struct error *error)
{
    CLEANUP(json_release) json_t *reply = NULL;
    int status = client_call(invocation, &(struct request){.method = "GET", .target = "/v1/images"},
                             &reply, error);

    if (status == 0 && option_value(invocation, OPTION_JSON))
        print_json(json_object_get(reply, "images"));
    else if (status == 0)
        print_images(json_object_get(reply, "images"));
    return status;
}
