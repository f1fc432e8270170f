#include "lib/config/values.h"

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/text.h"

int config_read_word(const struct yaml_node *node, void *target, struct error *error)
{
    if (schema_read_text(node, target, REGISTRY_WORD_MAX, error) < 0)
        return -EINVAL;
    if (!registry_name_is_valid(slice_of(target)))
        return FAIL_AT(node, error, "'%s' is not a name; use letters, digits, '.', '-' and '_'",
                       node->text.data);
    return 0;
}

int config_read_timeout(const struct yaml_node *node, void *target, struct error *error)
{
    const uint64_t *ms = target;

    if (schema_read_duration(node, target, error) < 0)
        return -EINVAL;
    if (*ms < 1000 || *ms > TIMEOUT_MAX_MS)
        return FAIL_AT(node, error, "a timeout must be from 1s to 30d");
    return 0;
}

int config_read_range(const struct yaml_node *node, struct ip_range *range, struct error *error)
{
    int status = ip_range_parse(slice_trim(node->text), range);

    if (status == -EDOM)
        return FAIL_AT(node, error, "'%s' has bits set beyond its prefix", node->text.data);
    if (status < 0)
        return FAIL_AT(node, error, "'%s' is not an address range; write it like 100.96.0.0/16",
                       node->text.data);
    return 0;
}

int config_read_root(const struct yaml_node *node, struct registry_root *root, struct error *error)
{
    if (registry_root_parse(slice_trim(node->text), root, error) < 0)
        return FAIL_LOCATED(node, error, -EINVAL);
    return 0;
}

/* Makes the path absolute without resolving symlinks, so that a symlink can be repointed later. */
static int read_path(const struct yaml_node *node, char *out, size_t size, mode_t type,
                     struct error *error)
{
    char written[CONFIG_PATH_MAX], working_directory[PATH_MAX] = "";
    struct slice directory = {0};
    struct stat info;

    if (schema_read_text(node, written, sizeof(written), error) < 0)
        return -EINVAL;
    if (written[0] != '/' && slice_cut_last(slice_of(node->source), '/', &directory, NULL))
        directory.size++;
    if (written[0] != '/' && node->source[0] != '/' &&
        !getcwd(working_directory, sizeof(working_directory)))
        return FAIL_AT(node, error, "cannot find the working directory: %s", strerror(errno));
    if (!text_format(out, size, "%s%s%.*s%s", working_directory, working_directory[0] ? "/" : "",
                     SLICE_ARGS(directory), written))
        return FAIL_AT(node, error, "the path is longer than %zu characters", size - 1);
    if (stat(out, &info) < 0)
        return FAIL_AT(node, error, "cannot find %s: %s", written, strerror(errno));
    if ((info.st_mode & S_IFMT) != type)
        return FAIL_AT(node, error, "%s is not a %s", written,
                       type == S_IFDIR ? "directory" : "file");
    return 0;
}

int config_read_file_path(const struct yaml_node *node, void *target, struct error *error)
{
    return read_path(node, target, CONFIG_PATH_MAX, S_IFREG, error);
}

int config_read_directory(const struct yaml_node *node, void *target, struct error *error)
{
    return read_path(node, target, CONFIG_PATH_MAX, S_IFDIR, error);
}

bool config_is_policy_path(struct slice reference)
{
    return slice_contains(reference, "/") || slice_ends_with(reference, ".yaml") ||
           slice_ends_with(reference, ".yml") || slice_ends_with(reference, ".json") ||
           slice_ends_with(reference, ".txt");
}

int config_read_policy_reference(const struct yaml_node *node, void *target, struct error *error)
{
    if (node->kind != NODE_SCALAR)
        return FAIL_AT(node, error, "expected a policy's name, or the path of its file");
    return config_is_policy_path(node->text)
               ? read_path(node, target, CONFIG_REFERENCE_MAX, S_IFREG, error)
               : schema_read_text(node, target, CONFIG_REFERENCE_MAX, error);
}

int config_read_endpoint(const struct yaml_node *node, void *target, struct error *error)
{
    struct slice text = slice_trim(node->text);
    struct authority parsed = {.address = address_from_ipv4(0)};
    const bool is_localhost = slice_strip_prefix(&text, "localhost:");
    int status;

    if (is_localhost)
        parsed.address = address_from_ipv4(IPV4(127, 0, 0, 1));
    if (is_localhost || slice_strip_prefix(&text, ":"))
        status = port_parse(text, &parsed.port);
    else
        status = authority_parse(text, &parsed);
    if (status < 0 || parsed.name.length > 0 || parsed.port == 0)
        return FAIL_AT(node, error, "'%s' is not an address and port, like 127.0.0.1:3128",
                       node->text.data);
    *(struct endpoint *)target = (struct endpoint){parsed.address, parsed.port};
    return 0;
}

/* Errors do not quote the text, which is a secret. */
static int store_credential(const struct yaml_node *node, struct slice text, char *out,
                            struct error *error)
{
    char printable[CREDENTIAL_TEXT_MAX];

    text_copy_printable(printable, sizeof(printable), slice_trim(text));
    if (!printable[0] || !slice_is(slice_trim(text), printable))
        return FAIL_AT(node, error, "this must be one line of up to %zu bytes",
                       sizeof(printable) - 1);
    text_copy(out, sizeof(printable), slice_of(printable));
    return 0;
}

int config_read_credential(const struct yaml_node *node, void *out, struct error *error)
{
    return store_credential(node, node->text, out, error);
}

int config_read_credential_file(const struct yaml_node *node, void *out, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    char path[CONFIG_PATH_MAX];

    if (config_read_file_path(node, path, error) < 0)
        return -EINVAL;
    if (yaml_read_file(path, &text, error) < 0)
        return FAIL_LOCATED(node, error, -EINVAL);
    return store_credential(node, buffer_slice(&text), out, error);
}
