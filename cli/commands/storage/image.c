/* The `postern image` commands. */
#include <fcntl.h>
#include <unistd.h>

#include "cli/api/request_body.h"
#include "cli/commands/commands.h"
#include "cli/render/output.h"
#include "cli/sandbox/derive_image.h"
#include "cli/sandbox/launch.h"
#include "lib/base/file.h"
#include "lib/ipc/protocol/keeper.h"
#include "lib/net/authority.h"

static void print_images(json_t *images)
{
    json_t *image;
    size_t i;

    json_array_foreach(images, i, image) {
        format_sizes(image, "size");
        json_object_update_new(image,
                               json_pack("{so so sO*}", "digest",
                                         json_sprintf("%.19s", json_text(image, "digest")),
                                         "created", format_time(image, "created"), "packages",
                                         json_object_get(image, "package_count")));
        format_numbers(image);
    }
    print_columns(images, "name digest packages size kernel created");
}

static void print_image(const struct invocation *invocation, json_t *manifest)
{
    CLEANUP(json_release) json_t *one = json_pack("[O]", manifest);

    if (option_value(invocation, OPTION_JSON))
        print_json(manifest);
    else
        print_images(one);
}

static int get_image(struct invocation *invocation, const char *name, json_t **manifest,
                     struct error *error)
{
    const struct api_target target = client_target("/v1/images/", name, "");
    return client_get(invocation, target.text, manifest, error);
}

/* `defaults` may hold the image's `user` and `workdir`. */
static int import_archive(struct invocation *invocation, const char *name, int archive,
                          const json_t *defaults, struct error *error)
{
    static const char *const keys[] = {"user", "workdir"};
    CLEANUP(buffer_free) struct buffer target = BUFFER_UP_TO(MIB);
    CLEANUP(json_release) json_t *manifest = NULL;

    buffer_add_text(&target, client_target("/v1/images/", name, "?").text);
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        if (!json_object_get(defaults, keys[i]))
            continue;
        buffer_format(&target, "&%s=", keys[i]);
        url_encode(&target, slice_of(json_text(defaults, keys[i])), "");
    }
    print_progress("writing the image");

    const int status = client_call(
        invocation, &(struct api_request){"PUT", buffer_text(&target), .upload = &archive},
        &manifest, error);
    print_progress("");
    if (status == 0)
        print_image(invocation, manifest);
    return status;
}

static int build_derived_image(struct invocation *invocation, const char *name, struct error *error)
{
    const char *from = option_value(invocation, OPTION_FROM), *base = from ? from : IMAGE_DEFAULT;
    CLEANUP(json_release) json_t *manifest = NULL;
    CLEANUP(fd_close) int archive = transfer_open_scratch(error);
    int status = archive < 0 ? archive : derive_image_root(invocation, base, archive, error);

    if (status == 0)
        status = get_image(invocation, base, &manifest, error);
    lseek(archive, 0, SEEK_SET);
    return status < 0 ? status : import_archive(invocation, name, archive, manifest, error);
}

int command_image_build(struct invocation *invocation, struct error *error)
{
    const char *name = invocation->operand_count > 0 ? invocation->operands[0] : IMAGE_DEFAULT;
    CLEANUP(json_release) json_t *manifest = NULL;

    if (!image_name_is_valid(name))
        return FAIL(
            error, -EINVAL,
            "'%s' cannot be an image's name: use up to %d letters, digits, '.', '_' and '-'", name,
            REGISTRY_WORD_MAX - 1);
    if (option_value(invocation, OPTION_WITH) || option_value(invocation, OPTION_SETUP))
        return build_derived_image(invocation, name, error);
    for (size_t i = 0; i < invocation->given_count; i++)
        if (!(TAKES_ALWAYS >> invocation->given[i].option & 1))
            return FAIL(error, -EINVAL, "--%s goes with --with or --setup",
                        option_name(invocation->given[i].option));

    const int status = launch_build_image(invocation, name, &manifest, error);
    if (status == 0)
        print_image(invocation, manifest);
    return status;
}

int command_image_import(struct invocation *invocation, struct error *error)
{
    const char *path = invocation->operands[1];
    CLEANUP(json_release) json_t *defaults = json_object();
    CLEANUP(fd_close)
    int archive = open(strcmp(path, "-") == 0 ? "/dev/stdin" : path, O_RDONLY | O_CLOEXEC);
    CLEANUP(fd_close) int directory = archive < 0 ? -1 : directory_open(archive, ".");

    if (archive < 0 || directory >= 0)
        return FAIL(error, -EINVAL, "cannot read %s: %s", path,
                    archive < 0 ? strerror(errno) : "it is a directory; give a tar of it");

    int status = body_copy_flags(invocation, TAKES(USER) | TAKES(WORKDIR), defaults, error);
    if (status == 0)
        status = launch_ensure_image(invocation, error);
    return status < 0
               ? status
               : import_archive(invocation, invocation->operands[0], archive, defaults, error);
}

int command_image_inspect(struct invocation *invocation, struct error *error)
{
    CLEANUP(json_release) json_t *manifest = NULL;
    const int status = get_image(invocation, invocation->operands[0], &manifest, error);

    if (status == 0 && option_value(invocation, OPTION_JSON))
        print_json(manifest);
    if (status < 0 || option_value(invocation, OPTION_JSON))
        return status;
    format_sizes(manifest, "size");
    print_members(manifest, "name digest created size suite kernel user workdir");
    putchar('\n');
    print_columns(json_object_get(manifest, "packages"), "name version architecture type");
    return 0;
}

int command_image_ls(struct invocation *invocation, struct error *error)
{
    CLEANUP(json_release) json_t *reply = NULL;
    int status = client_get(invocation, "/v1/images", &reply, error);

    if (status == 0 && option_value(invocation, OPTION_JSON))
        print_json(json_object_get(reply, "images"));
    else if (status == 0)
        print_images(json_object_get(reply, "images"));
    return status;
}

int command_image_rm(struct invocation *invocation, struct error *error)
{
    int status = 0;

    for (size_t i = 0; status == 0 && i < invocation->operand_count; i++) {
        const struct api_target target = client_target("/v1/images/", invocation->operands[i], "");
        status = client_delete(invocation, target.text, error);
    }
    return status;
}
