#include "cli/base/local_config.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/config/host/load.h"
#include "lib/policy/compile/compile.h"
#include "lib/policy/compile/named_policies.h"

static struct settings settings;

int local_config_read_settings(const struct invocation *invocation, const struct settings **found,
                               struct error *error)
{
    static bool is_read;

    *found = &settings;
    if (is_read)
        return 0;
    if (config_load(invocation->config, &settings.config, error) < 0)
        return -EINVAL;
    settings.address_filter.treated_as_public = settings.config.public_ranges;

    int status =
        address_filter_read_host(&settings.config.public_ranges, &settings.address_filter.host);
    is_read = status == 0;
    return status < 0 ? FAIL_CAUSE(error, status, "cannot read this host's addresses") : 0;
}

int local_config_read_registries(const struct invocation *invocation, const struct settings **found,
                                 struct error *error)
{
    static bool is_read;
    char path[PATH_MAX];
    int status = local_config_read_settings(invocation, found, error);

    if (status < 0 || is_read)
        return status;
    TEXT_FORMAT(path, "%s/images", invocation->state_directory);

    CLEANUP(fd_close) int images = directory_open(AT_FDCWD, path);
    status = config_complete_registries(images, &settings.config, error);
    is_read = status == 0;
    return status;
}

int local_config_read_policies(const struct invocation *invocation, const json_t **found,
                               struct error *error)
{
    static json_t *policies;
    const struct settings *loaded;
    int status = local_config_read_settings(invocation, &loaded, error);

    if (status == 0 && !policies)
        status = named_policies_read(&loaded->config, &policies, error);
    *found = policies;
    return status;
}

bool local_config_is_policy_file(const struct invocation *invocation, const char *reference)
{
    const json_t *policies;
    struct error ignored;

    if (config_is_policy_path(slice_of(reference)) || strcmp(reference, "-") == 0)
        return true;
    return access(reference, F_OK) == 0 &&
           local_config_read_policies(invocation, &policies, &ignored) == 0 &&
           !json_object_get(policies, reference);
}

static void append_lines(json_t *array, const struct buffer *lines)
{
    for (struct slice rest = buffer_slice(lines), line; slice_next(&rest, '\n', &line);)
        json_array_append_new(array, json_stringn(line.data, line.size));
}

static int compile(const struct invocation *invocation, const json_t *source,
                   struct policy_compile_options *options, struct policy **policy,
                   struct error *error)
{
    CLEANUP(json_release) json_t *copy = json_copy((json_t *)source);
    int status = local_config_read_policies(invocation, &options->named_policies, error);

    if (status == 0)
        status = policy_compile(copy, options, policy, error);
    return status < 0 && status != -ENOMEM ? -EINVAL : status;
}

int local_config_compile_policy(const struct invocation *invocation, const json_t *source,
                                struct policy **policy, json_t *warnings, struct error *error)
{
    CLEANUP(buffer_free) struct buffer lines = BUFFER_UP_TO(64 * KIB);
    const int status = compile(invocation, source,
                               &(struct policy_compile_options){.warnings = &lines}, policy, error);

    append_lines(warnings, &lines);
    return status;
}

void local_config_list_mistakes(const struct invocation *invocation, const json_t *source,
                                json_t *mistakes)
{
    CLEANUP(buffer_free) struct buffer lines = BUFFER_UP_TO(MIB);
    CLEANUP(free_pointer) struct policy *policy = NULL;
    struct policy_compile_options options = {.reads_files = true, .mistakes = &lines};

    ignore_result(compile(invocation, source, &options, &policy, &(struct error){0}));
    append_lines(mistakes, &lines);
}
