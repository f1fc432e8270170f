#include "cli/api/request_body.h"

#include "cli/base/local_config.h"
#include "lib/base/hash.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/config/yaml.h"
#include "lib/policy/compile.h"

static int fail_for_text(struct slice text, struct error *error)
{
    return utf8_is_valid(text)
               ? FAIL_MEMORY(error)
               : FAIL(error, -EINVAL, "'%.*s' is not UTF-8", SLICE_ARGS(slice_head(text, 80)));
}

static json_t *string_of(struct slice text)
{
    return json_stringn(text.size ? text.data : "", text.size);
}

int wishes_set(json_t *object, const char *key, struct slice text, struct error *error)
{
    return json_object_set_new(object, key, string_of(text)) == 0 ? 0 : fail_for_text(text, error);
}

int wishes_append(json_t *object, const char *key, struct slice text, struct error *error)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_array());
    return json_array_append_new(json_object_get(object, key), string_of(text)) == 0
               ? 0
               : fail_for_text(text, error);
}

int wishes_copy_flags(const struct invocation *invocation, option_set flags, json_t *object,
                      struct error *error)
{
    for (size_t i = 0; i < invocation->given_count; i++) {
        const struct given *given = &invocation->given[i];
        if ((flags >> given->option & 1) &&
            wishes_set(object, option_name(given->option), slice_of(given->value), error) < 0)
            return -EINVAL;
    }
    return 0;
}

/* K=V. With `inherits`, K alone takes the caller's variable, and is left out if that is not set. */
static int copy_pairs(const struct invocation *invocation, enum option option, bool inherits,
                      json_t *object, const char *member, struct error *error)
{
    size_t position = 0;

    for (const char *text; (text = option_next(invocation, option, &position));) {
        struct slice key = slice_of(text), value = slice_of(inherits ? getenv(text) : NULL);
        bool paired = slice_cut(key, '=', &key, &value);
        if (key.size == 0 || (!paired && !inherits))
            return FAIL(error, -EINVAL, "--%s takes KEY=VALUE, not '%s'", option_name(option),
                        text);
        if (!json_object_get(object, member))
            json_object_set_new(object, member, json_object());
        if ((paired || value.data) &&
            json_object_setn_new(json_object_get(object, member), key.data, key.size,
                                 string_of(value)) < 0)
            return FAIL(error, -EINVAL, "--%s %.*s is not UTF-8", option_name(option),
                        SLICE_ARGS(key));
    }
    return 0;
}

/* The gateway opens no file for a caller, so those that a policy names travel with it. */
static int add_extended_files(json_t *source, struct error *error)
{
    const struct policy_context context = {.reads_files = true, .skips_names = true};
    CLEANUP(free_pointer) struct policy *policy = NULL;

    if (!strcasestr(json_text(source, "text"), "extends") &&
        !strcasestr(json_text(source, "text"), "lockfiles"))
        return 0;
    return policy_compile(source, &context, &policy, error) < 0 ? -EINVAL : 0;
}

static int read_policy_file(const char *path, json_t *source, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(YAML_SIZE_MAX);
    char name[1024];

    if (yaml_read_file(strcmp(path, "-") == 0 ? "/dev/stdin" : path, &text, error) < 0)
        return -EINVAL;
    text_copy_printable(name, sizeof(name), slice_of(path));

    int status = wishes_set(source, "file", slice_of(name), error);
    if (status == 0)
        status = wishes_set(source, "text", buffer_slice(&text), error);
    return status < 0 ? status : add_extended_files(source, error);
}

int wishes_read_policy(const struct invocation *invocation, const char *reference, json_t **source,
                       struct error *error)
{
    CLEANUP(json_release) json_t *made = json_object();
    int status = !reference ? 0
                 : site_is_file(invocation, reference)
                     ? read_policy_file(reference, made, error)
                     : wishes_append(made, "extends", slice_of(reference), error);

    if (status == 0)
        status = wishes_copy_flags(invocation, TAKES(MODE), made, error);
    for (size_t i = 0; status == 0 && i < invocation->given_count; i++) {
        const struct given *given = &invocation->given[i];
        struct slice rest = slice_of(given->value), item;
        if (given->option == OPTION_ALLOW || given->option == OPTION_DENY ||
            given->option == OPTION_ASK || given->option == OPTION_SECRET)
            status = wishes_append(made, option_name(given->option), rest, error);
        while (given->option == OPTION_PACKAGES && status == 0 && slice_next(&rest, ',', &item))
            status = wishes_append(made, "packages", slice_trim(item), error);
    }
    if (status == 0)
        *source = json_incref(made);
    return status;
}

int wishes_read_sandbox(const struct invocation *invocation, const char *name_prefix,
                        json_t **request, struct error *error)
{
    CLEANUP(json_release)
    json_t *made =
        json_pack("{so}", "name", json_sprintf("%s-%08x", name_prefix, (unsigned)random_number()));
    json_t *policy = NULL;

    if (wishes_copy_flags(invocation,
                          TAKES(NAME) | TAKES(TENANT) | TAKES(ADDRESS) | TAKES(TAP) | TAKES(MAC),
                          made, error) < 0 ||
        copy_pairs(invocation, OPTION_LABEL, false, made, "labels", error) < 0)
        return -EINVAL;

    int status =
        wishes_read_policy(invocation, option_value(invocation, OPTION_POLICY), &policy, error);
    if (status < 0)
        return status;
    /* Without its policy a sandbox would be closed, which is safe but not what was asked for. */
    if (json_object_set_new(made, "policy", policy) < 0)
        return FAIL_MEMORY(error);
    *request = json_incref(made);
    return 0;
}

int wishes_split_pair(enum option option, const char *text, struct pair *pair, struct error *error)
{
    struct slice whole = slice_of(text), first = {0}, second = {0};

    if (option == OPTION_MOUNT && slice_ends_with(whole, ":rw"))
        return FAIL(error, -EINVAL,
                    "a mount is read-only; to get changes back, use --workspace or --copy-out");
    if (option == OPTION_MOUNT)
        slice_strip_suffix(&whole, ":ro");
    (option == OPTION_COPY_OUT || option == OPTION_VOLUME ? slice_cut : slice_cut_last)(
        whole, ':', &first, &second);
    return first.size > 0 && second.size > 0 && TEXT_COPY(pair->first, first) &&
                   TEXT_COPY(pair->second, second)
               ? 0
               : FAIL(error, -EINVAL, "--%s takes %s, not '%s'", option_name(option),
                      option_form(option), text);
}

static int copy_number(const struct invocation *invocation, enum option option, json_t *request,
                       struct error *error)
{
    const char *text = option_value(invocation, option);
    char *end = NULL;
    const double number = text ? strtod(text, &end) : 0;

    if (text && (*end || !(number > 0 && number < INT32_MAX)))
        return FAIL(error, -EINVAL, "--%s takes a number above 0, not '%s'", option_name(option),
                    text);
    if (text)
        json_object_set_new(request, option_name(option),
                            number == (int)number ? json_integer((int)number) : json_real(number));
    return 0;
}

static int add_mount(const char *text, json_t *request, struct error *error)
{
    struct pair pair;

    if (wishes_split_pair(OPTION_MOUNT, text, &pair, error) < 0)
        return -EINVAL;
    return wishes_append(request, "mounts", slice_of(pair.second), error);
}

static int add_volume(const char *text, json_t *request, struct error *error)
{
    struct pair pair;

    if (wishes_split_pair(OPTION_VOLUME, text, &pair, error) < 0)
        return -EINVAL;
    if (strchr(pair.first, '/') || pair.first[0] == '.')
        return FAIL(error, -EINVAL,
                    "--volume takes a name; for a directory of yours, use --mount or --workspace");
    if (!json_object_get(request, "volumes"))
        json_object_set_new(request, "volumes", json_array());

    json_t *volume = json_pack("{ss ss}", "name", pair.first, "path", pair.second);
    if (json_array_append_new(json_object_get(request, "volumes"), volume) < 0)
        return fail_for_text(slice_of(text), error);
    return 0;
}

static int copy_places(const struct invocation *invocation, json_t *request, struct error *error)
{
    int status = 0;

    for (size_t i = 0; status == 0 && i < invocation->given_count; i++) {
        const struct given *given = &invocation->given[i];
        if (given->option == OPTION_MOUNT)
            status = add_mount(given->value, request, error);
        else if (given->option == OPTION_VOLUME)
            status = add_volume(given->value, request, error);
    }
    return status;
}

int wishes_read_launch(const struct invocation *invocation, json_t *request, struct error *error)
{
    const option_set texts = TAKES(IMAGE) | TAKES(SNAPSHOT) | TAKES(ISOLATION) | TAKES(MEMORY) |
                             TAKES(DISK) | TAKES(USER);
    const char *idle = option_value(invocation, OPTION_IDLE_PAUSE);

    json_object_set_new(request, "isolation", json_string("microvm"));
    if (option_value(invocation, OPTION_NO_SUDO))
        json_object_set_new(request, "no_sudo", json_true());
    if (wishes_copy_flags(invocation, texts, request, error) < 0 ||
        (idle && wishes_set(request, "idle_pause", slice_of(idle), error) < 0) ||
        copy_number(invocation, OPTION_CPUS, request, error) < 0 ||
        copy_number(invocation, OPTION_PIDS, request, error) < 0 ||
        copy_places(invocation, request, error) < 0)
        return -EINVAL;
    return 0;
}

int wishes_read_surroundings(const struct invocation *invocation, json_t *request,
                             struct error *error)
{
    const char *timeout = option_value(invocation, OPTION_TIMEOUT);
    uint64_t ms;

    if (timeout && units_parse_duration(slice_of(timeout), &ms, error) < 0)
        return FAIL_CONTEXT(error, -EINVAL, "--timeout");

    const int status = wishes_copy_flags(invocation, TAKES(USER) | TAKES(WORKDIR) | TAKES(TIMEOUT),
                                         request, error);
    return status < 0 ? status : copy_pairs(invocation, OPTION_ENV, true, request, "env", error);
}

int wishes_read_exec(const struct invocation *invocation, size_t first, json_t **request,
                     struct error *error)
{
    CLEANUP(json_release) json_t *made = json_object();
    int status = wishes_read_surroundings(invocation, made, error);

    for (size_t i = first; status == 0 && i < invocation->operand_count; i++)
        status = wishes_append(made, "command", slice_of(invocation->operands[i]), error);
    if (status == 0)
        *request = json_incref(made);
    return status;
}
