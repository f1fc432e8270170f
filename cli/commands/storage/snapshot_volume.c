/* The `postern snapshot` and `postern volume` commands. */
#include "cli/api/client.h"
#include "cli/api/request_body.h"
#include "cli/commands/commands.h"
#include "cli/render/output.h"
#include "lib/base/text.h"

static int list_collection(struct invocation *invocation, const char *collection,
                           const char *columns, struct error *error)
{
    const struct api_target target = client_target("/v1/", collection, "");
    CLEANUP(json_release) json_t *reply = NULL;
    const int status = client_get(invocation, target.text, &reply, error);
    json_t *all = json_object_get(reply, collection), *each;
    size_t i;

    if (status == 0 && option_value(invocation, OPTION_JSON))
        print_json(all);
    if (status < 0 || option_value(invocation, OPTION_JSON))
        return status;
    json_array_foreach(all, i, each) {
        format_sizes(each, "memory size used");
        json_object_set_new(each, "created", format_time(each, "created"));
    }
    print_columns(all, columns);
    return 0;
}

static int create_item(struct invocation *invocation, const char *target, const json_t *body,
                       struct error *error)
{
    CLEANUP(json_release) json_t *created = NULL;
    const int status =
        client_call(invocation, &(struct api_request){"POST", target, .body = body, .once = true},
                    &created, error);

    if (status == 0 && option_value(invocation, OPTION_JSON))
        print_json(created);
    else if (status == 0)
        puts(json_text(created, "name"));
    return status;
}

static int remove_all(struct invocation *invocation, const char *collection, struct error *error)
{
    const char *tenant = option_value(invocation, OPTION_TENANT);
    char query[96] = "";
    int status = 0;

    if (tenant && (!slice_is_alphanumeric_or(slice_of(tenant), "._-") ||
                   !TEXT_FORMAT(query, "?tenant=%s", tenant)))
        return FAIL(error, -EINVAL, "'%s' is not a tenant's name", tenant);
    for (size_t i = 0; status == 0 && i < invocation->operand_count; i++) {
        const struct api_target target = client_target(collection, invocation->operands[i], query);
        status = client_delete(invocation, target.text, error);
    }
    return status;
}

int command_snapshot_create(struct invocation *invocation, struct error *error)
{
    CLEANUP(json_release) json_t *body = json_object();
    int status = body_set_string(body, "sandbox", slice_of(invocation->operands[0]), error);

    if (status == 0 && invocation->operand_count > 1)
        status = body_set_string(body, "name", slice_of(invocation->operands[1]), error);
    return status < 0 ? status : create_item(invocation, "/v1/snapshots", body, error);
}

int command_snapshot_ls(struct invocation *invocation, struct error *error)
{
    return list_collection(invocation, "snapshots", "name id tenant image memory used created",
                           error);
}

int command_snapshot_rm(struct invocation *invocation, struct error *error)
{
    return remove_all(invocation, "/v1/snapshots/", error);
}

int command_volume_create(struct invocation *invocation, struct error *error)
{
    CLEANUP(json_release) json_t *body = json_object();
    int status = body_set_string(body, "name", slice_of(invocation->operands[0]), error);

    if (status == 0)
        status = body_copy_flags(invocation, TAKES(TENANT) | TAKES(SIZE), body, error);
    return status < 0 ? status : create_item(invocation, "/v1/volumes", body, error);
}

int command_volume_ls(struct invocation *invocation, struct error *error)
{
    return list_collection(invocation, "volumes",
                           "name id tenant size used isolation sandbox created", error);
}

int command_volume_rm(struct invocation *invocation, struct error *error)
{
    return remove_all(invocation, "/v1/volumes/", error);
}
