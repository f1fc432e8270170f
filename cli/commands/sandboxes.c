#include <limits.h>
#include <unistd.h>

#include "cli/client.h"
#include "cli/commands/commands.h"
#include "cli/output.h"
#include "cli/wishes.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

/* The gateway opens it, so nothing in it may depend on who asks. A bare name is `ip netns`'s. */
static int locate_namespace(const char *given, char path[PATH_MAX], struct error *error)
{
    struct slice rest = slice_of(given);
    char directory[PATH_MAX];

    if (slice_strip_prefix(&rest, "/proc/self/"))
        text_format(path, PATH_MAX, "/proc/%d/%s", getpid(), rest.data);
    else if (given[0] == '/')
        text_copy(path, PATH_MAX, rest);
    else if (!strchr(given, '/') && access(given, F_OK) < 0)
        text_format(path, PATH_MAX, "/run/netns/%s", given);
    else if (getcwd(directory, sizeof(directory)))
        text_format(path, PATH_MAX, "%s/%s", directory, given);
    else
        return FAIL_ERRNO(error, "cannot find the working directory");
    return 0;
}

int command_attach(struct invocation *invocation, struct error *error)
{
    const char *netns = option_value(invocation, OPTION_NETNS);
    CLEANUP(json_release) json_t *request = NULL, *sandbox = NULL;
    char path[PATH_MAX];

    if (!netns)
        return FAIL(error, -EINVAL, "say what to attach: --netns PATH");

    int status = locate_namespace(netns, path, error);
    if (status == 0)
        status = wishes_read_sandbox(invocation, "net", &request, error);
    if (status == 0)
        status = wishes_set(request, "netns", slice_of(path), error);
    if (status == 0)
        status = client_call(invocation, &(struct request){"POST", "/v1/sandboxes", request, false},
                             &sandbox, error);
    if (status < 0)
        return status;
    print_warnings(json_object_get(sandbox, "warnings"));
    if (option_value(invocation, OPTION_JSON))
        print_json(sandbox);
    else
        print_members(sandbox, "name id address gateway resolver");
    return 0;
}

int command_detach(struct invocation *invocation, struct error *error)
{
    CLEANUP(json_release) json_t *outcomes = json_array();

    for (size_t i = 0; i < invocation->operand_count; i++) {
        const char *name = invocation->operands[i];
        struct target target = client_sandbox_target(name, "");
        CLEANUP(response_release) struct response found = RESPONSE_NONE;
        int status = client_open(
            invocation, &(struct request){.method = "GET", .target = target.text}, &found, error);
        bool existed = status == 0;

        if (existed)
            status = client_call(invocation,
                                 &(struct request){.method = "DELETE", .target = target.text}, NULL,
                                 error);
        if (status < 0 && strcmp(found.code, "sandbox_unknown") != 0)
            return status;
        json_array_append_new(outcomes, json_pack("{ss sb}", "name", name, "existed", existed));
        if (!option_value(invocation, OPTION_JSON))
            printf(existed ? "detached %s\n" : "there is no sandbox %s\n", name);
    }
    if (option_value(invocation, OPTION_JSON))
        print_json(outcomes);
    return 0;
}

static json_t *row_for(const json_t *sandbox)
{
    const char *tenant = json_text(sandbox, "tenant");
    uint64_t now_us = clock_wall_us(), created_us = now_us;

    ignore_result(timestamp_parse(slice_of(json_text(sandbox, "created")), &created_us));
    return json_pack(
        "[sssssssss]", json_text(sandbox, "name"), json_text(sandbox, "id"),
        tenant[0] ? tenant : "-", json_text(sandbox, "state"), json_text(sandbox, "address"),
        json_text(sandbox, "enforcement"), json_text(sandbox, "policy"),
        units_format_duration((now_us - MIN(now_us, created_us)) / 1000000 * 1000).text,
        json_text(sandbox, json_object_get(sandbox, "netns") ? "netns" : "image"));
}

int command_ls(struct invocation *invocation, struct error *error)
{
    CLEANUP(json_release) json_t *reply = NULL;
    CLEANUP(json_release)
    json_t *rows = json_pack("[[sssssssss]]", "NAME", "ID", "TENANT", "STATE", "ADDRESS",
                             "ENFORCEMENT", "POLICY", "AGE", "SOURCE");
    int status = client_call(
        invocation, &(struct request){.method = "GET", .target = "/v1/sandboxes"}, &reply, error);
    const json_t *sandboxes = json_object_get(reply, "sandboxes"), *sandbox;
    size_t i;

    if (status < 0)
        return status;
    json_array_foreach(sandboxes, i, sandbox)
        json_array_append_new(rows, row_for(sandbox));
    if (option_value(invocation, OPTION_JSON))
        print_json(sandboxes);
    else
        print_table(rows);
    return 0;
}
