#include "lib/policy/compile/package_syntax.h"

#include "lib/base/clock.h"
#include "lib/package/client/lockfile.h"
#include "lib/package/license/license.h"
#include "lib/package/selector.h"
#include "lib/policy/compile/compiler.h"
#include "lib/policy/package_rules.h"

#define RULES_SIZE_MAX (64 * MIB)
#define REMARKS_SIZE_MAX (64 * KIB)
#define AGE_MAX_MS ((uint64_t)100 * 365 * 86400 * 1000)
#define DEFAULT_ADVISORY_AGE_MS ((uint64_t)7 * 86400 * 1000)

enum {
    GLOBS_MAX = 4096, /* every glob is tried on every version */
    LICENSES_MAX = 1024,
    NOTE_MAX = 200,
};

/* The keys that hold a single value. */
enum package_scalar {
    SCALAR_OFFLINE,
    SCALAR_MIN_AGE,
    SCALAR_UNKNOWN_AGE,
    SCALAR_FILE_SIZE,
    SCALAR_TOTAL_SIZE,
    SCALAR_BLOCK,
    SCALAR_MAX_AGE,
    SCALAR_ON_STALE,
    SCALAR_UNKNOWN_LICENSE,
    SCALAR_SCRIPTS,
};

void package_section_init(struct package_section *section)
{
    *section = (struct package_section){.rules = BUFFER_UP_TO(RULES_SIZE_MAX)};
    keyed_start(&section->writer);
}

void package_section_free(struct package_section *section)
{
    keyed_free(&section->writer);
    buffer_free(&section->rules);
}

static struct package_settings *settings_of(struct policy_compiler *compiler)
{
    return &compiler->builder.head.packages;
}

/*
 * Returns the settings to store a scalar in. A policy is read before its parents, so the first
 * value wins. A later value is still validated, but goes into `scratch`.
 */
static struct package_settings *claim_scalar(struct policy_compiler *compiler,
                                             enum package_scalar scalar,
                                             struct package_settings *scratch)
{
    const bool is_first = !(compiler->packages.scalars_set >> scalar & 1);

    compiler->packages.scalars_set |= 1U << scalar;
    return is_first ? settings_of(compiler) : scratch;
}

#define SCALAR(compiler, name) claim_scalar(compiler, SCALAR_##name, &(struct package_settings){0})

static void add_under_key(struct policy_compiler *compiler, struct slice key,
                          const struct package_rule *rule)
{
    CLEANUP(buffer_free) struct buffer value = BUFFER_UP_TO(RULES_SIZE_MAX);
    struct package_section *section = &compiler->packages;

    package_rule_pack(rule, &value);
    keyed_add(&section->writer, key, buffer_slice(&value), &section->rules);
    section->rules.failed |= value.failed;
}

static void add_rule(struct policy_compiler *compiler, enum ecosystem ecosystem, const char *glob,
                     struct package_rule *rule)
{
    rule->glob = slice_of(strchr(glob, '*') ? glob : "");
    add_under_key(compiler, slice_of(package_rule_key(ecosystem, glob).text), rule);
}

static int add_selector(struct policy_compiler *compiler, const struct yaml_node *node,
                        struct package_rule rule, struct error *error)
{
    struct package_selector selector;
    char source[192], written[KIB];

    /* YAML reads "npm: left-pad", because of the space, as a map with one member. */
    if (node->kind == NODE_MAP && node->first && !node->first->next &&
        node->first->kind == NODE_SCALAR)
        TEXT_FORMAT(written, "%s:%s", node->first->key->text.data, node->first->text.data);
    else if (node->kind != NODE_SCALAR || !TEXT_COPY(written, slice_trim(node->text)))
        return FAIL_AT(node, error, "expected a package here, such as \"npm:left-pad\"");
    if (selector_parse(slice_of(written), &selector, error) < 0)
        return FAIL_LOCATED(node, error, -EINVAL);
    if (strchr(selector.glob.text, '*') && ++compiler->packages.glob_count > GLOBS_MAX)
        return FAIL_AT(node, error, "more than %d package rules have a star", GLOBS_MAX);
    TEXT_FORMAT(source, "%s:%u", node->source, node->line);
    rule.versions = slice_of(selector.range);
    rule.written = slice_of(written);
    rule.source = slice_of(source);
    if (rule.kind == PACKAGE_RULE_ONLY)
        settings_of(compiler)->listed_ecosystems |= 1U << selector.ecosystem;
    if (rule.kind == PACKAGE_RULE_ONLY || rule.kind == PACKAGE_RULE_DENY)
        settings_of(compiler)->named_ecosystems |= 1U << selector.ecosystem;
    add_rule(compiler, selector.ecosystem, selector.glob.text, &rule);
    return 0;
}

static int read_deny_entry(const struct yaml_node *node, void *compiler, struct error *error)
{
    return add_selector(compiler, node, (struct package_rule){.kind = PACKAGE_RULE_DENY}, error);
}

static int read_only_entry(const struct yaml_node *node, void *compiler, struct error *error)
{
    return add_selector(compiler, node, (struct package_rule){.kind = PACKAGE_RULE_ONLY}, error);
}

static int read_exception(const struct yaml_node *node, void *compiler, struct error *error)
{
    struct package_exception_nodes {
        const struct yaml_node *package, *until, *why;
    } exception = {0};
    static const struct schema_key keys[] = {
        {"package", schema_keep_node, .offset = offsetof(struct package_exception_nodes, package)},
        {"until", schema_keep_node, .offset = offsetof(struct package_exception_nodes, until)},
        {"why", schema_keep_node, .offset = offsetof(struct package_exception_nodes, why)},
        {0},
    };
    struct package_rule rule = {.kind = PACKAGE_RULE_EXCEPTION};
    char why[NOTE_MAX];

    if (node->kind == NODE_MAP && schema_read_map(node, keys, &exception, error) < 0)
        return -EINVAL;
    if (!exception.package || !exception.until)
        return FAIL_AT(node, error,
                       "an exception needs a package and an end, as in "
                       "{package: \"npm:tar@7.5.2\", until: 2027-03-01}");
    if (timestamp_parse(slice_trim(exception.until->text), &rule.until_us) < 0)
        return FAIL_AT(exception.until, error, "'%s' is not a date; write it like 2027-03-01",
                       exception.until->text.data);
    text_copy_printable(why, sizeof(why), exception.why ? exception.why->text : SLICE(""));
    rule.note = slice_of(why);
    return add_selector(compiler, exception.package, rule, error);
}

static int fail_too_large(struct error *error)
{
    return FAIL(error, -E2BIG, "the package rules and pins take more than %zu MiB",
                RULES_SIZE_MAX / MIB);
}

static void add_pin(struct policy_compiler *compiler, const struct lockfile_pin *pin)
{
    add_rule(compiler, pin->ecosystem, ecosystem_normalise(pin->ecosystem, pin->name).text,
             &(struct package_rule){pin->kind == PIN_TOOL ? PACKAGE_RULE_TOOL : PACKAGE_RULE_PIN,
                                    .versions = pin->version, .note = pin->checksums,
                                    .part = pin->part});
}

static int read_lockfile(const struct yaml_node *node, void *target, struct error *error)
{
    CLEANUP(buffer_free) struct buffer remarks = BUFFER_UP_TO(REMARKS_SIZE_MAX);
    struct policy_compiler *compiler = target;
    struct package_settings *settings = settings_of(compiler);
    struct lockfile_pin pin = {0};
    struct slice pins;
    char count[24];
    int status;

    if (node->kind != NODE_SCALAR || node->text.size > KIB)
        return FAIL_AT(node, error, "expected a lockfile's path here, such as uv.lock");
    if (compiler->find_pins(compiler, node->text, &pins, error) < 0)
        return FAIL_LOCATED(node, error, -EINVAL);

    compiler->packages.pins_size += pins.size;
    if (compiler->packages.pins_size > RULES_SIZE_MAX)
        return fail_too_large(error);
    TEXT_FORMAT(count, "%zu", pin_list_count(pins));
    while ((status = pin_list_next(&pins, &pin)) > 0) {
        settings->locked_ecosystems |= 1U << pin.ecosystem;
        if (pin.kind == PIN_PACKAGE || pin.kind == PIN_TOOL)
            add_pin(compiler, &pin);
        else if (pin.kind == PIN_REMARK)
            buffer_format(&remarks, "%.*s\n", SLICE_ARGS(pin.name));
    }
    if (status < 0)
        return FAIL_AT(node, error, "what policy.pins has for it is not a list of pins");
    settings->named_ecosystems |= settings->locked_ecosystems;
    add_rule(compiler, pin.ecosystem, "",
             &(struct package_rule){PACKAGE_RULE_LOCKFILE, .versions = slice_of(count),
                                    .written = node->text, .note = buffer_slice(&remarks)});
    return 0;
}

static int read_registry(const struct yaml_node *node, void *compiler, struct error *error)
{
    struct policy *head = &((struct policy_compiler *)compiler)->builder.head;
    struct slice rest = node->text, name = {0};
    char word[REGISTRY_WORD_MAX];

    do {
        slice_next(&rest, ',', &name);
        if (!registry_name_is_valid(slice_trim(name)))
            return FAIL_AT(node, error, "'%s' is not a registry's name, such as apt",
                           node->text.data);
        TEXT_COPY(word, slice_trim(name));
        if (policy_lists_registry(head, word))
            continue;
        if (head->registry_count == ARRAY_SIZE(head->registries))
            return FAIL_AT(node, error, "more than %d registries", REGISTRIES_MAX);
        text_copy(head->registries[head->registry_count++], sizeof(word), slice_of(word));
    } while (rest.size > 0);
    return 0;
}

int packages_read_registries(const struct yaml_node *node, void *compiler, struct error *error)
{
    ((struct policy_compiler *)compiler)->builder.head.governs_packages = true;
    return schema_read_list(node, read_registry, compiler, error);
}

static int read_deny(const struct yaml_node *node, void *compiler, struct error *error)
{
    return schema_read_list(node, read_deny_entry, compiler, error);
}

/* An empty list is refused: it looks like "allow nothing", but would restrict nothing. */
static int read_nonempty_list(const struct yaml_node *node, schema_reader *read, void *compiler,
                              struct error *error)
{
    if (node->kind == NODE_LIST && !node->first)
        return FAIL_AT(node, error, "an empty list limits nothing; name some, or remove it");
    return schema_read_list(node, read, compiler, error);
}

static int read_only(const struct yaml_node *node, void *compiler, struct error *error)
{
    return read_nonempty_list(node, read_only_entry, compiler, error);
}

static int read_lockfiles(const struct yaml_node *node, void *compiler, struct error *error)
{
    return read_nonempty_list(node, read_lockfile, compiler, error);
}

static int read_exceptions(const struct yaml_node *node, void *compiler, struct error *error)
{
    return schema_read_list(node, read_exception, compiler, error);
}

/* A bare number is refused, because other tools disagree on whether it means days or minutes. */
static int read_age(const struct yaml_node *node, uint64_t *age_ms, struct error *error)
{
    if (is_number(slice_trim(node->text)) &&
        numbers_compare(slice_trim(node->text), SLICE("")) != 0)
        return FAIL_AT(node, error, "'%s' needs its unit, as in %sd or %sh", node->text.data,
                       node->text.data, node->text.data);
    if (schema_read_duration(node, age_ms, error) < 0)
        return -EINVAL;
    *age_ms = MIN(*age_ms, AGE_MAX_MS);
    return 0;
}

static int read_offline(const struct yaml_node *node, void *compiler, struct error *error)
{
    return schema_read_boolean(node, &SCALAR(compiler, OFFLINE)->offline, error);
}

static int read_default_age(const struct yaml_node *node, void *compiler, struct error *error)
{
    return read_age(node, &SCALAR(compiler, MIN_AGE)->min_age_ms, error);
}

static int read_any_age_entry(const struct yaml_node *node, void *compiler, struct error *error)
{
    return add_selector(compiler, node, (struct package_rule){.kind = PACKAGE_RULE_ANY_AGE}, error);
}

static int read_any_age(const struct yaml_node *node, void *compiler, struct error *error)
{
    return schema_read_list(node, read_any_age_entry, compiler, error);
}

static int read_min_age(const struct yaml_node *node, void *compiler, struct error *error)
{
    static const struct schema_key keys[] = {
        {"default", .read = read_default_age},
        {"except", .read = read_any_age},
        {0},
    };

    if (node->kind != NODE_MAP)
        return read_default_age(node, compiler, error);

    struct package_section *section = &((struct policy_compiler *)compiler)->packages;
    TEXT_FORMAT(section->min_age_place, "%s:%u:%u", node->source, node->line, node->column);
    return schema_read_map(node, keys, compiler, error);
}

static int add_license(const struct yaml_node *node, struct policy_compiler *compiler,
                       enum package_rule_kind kind, struct error *error)
{
    if (node->kind != NODE_SCALAR)
        return FAIL_AT(node, error, "expected an SPDX identifier here, such as MIT");
    if (license_check_pattern(slice_trim(node->text), error) < 0)
        return FAIL_LOCATED(node, error, -EINVAL);
    if (++compiler->packages.license_count > LICENSES_MAX)
        return FAIL_AT(node, error, "more than %d licences are listed", LICENSES_MAX);
    add_under_key(compiler, LICENSE_RULES_KEY,
                  &(struct package_rule){kind, .written = slice_trim(node->text)});
    return 0;
}

static int read_allowed_license(const struct yaml_node *node, void *compiler, struct error *error)
{
    settings_of(compiler)->lists_licenses = true;
    return add_license(node, compiler, PACKAGE_RULE_LICENSE_ALLOW, error);
}

static int read_denied_license(const struct yaml_node *node, void *compiler, struct error *error)
{
    return add_license(node, compiler, PACKAGE_RULE_LICENSE_DENY, error);
}

static int read_allowed_licenses(const struct yaml_node *node, void *compiler, struct error *error)
{
    return read_nonempty_list(node, read_allowed_license, compiler, error);
}

static int read_denied_licenses(const struct yaml_node *node, void *compiler, struct error *error)
{
    return schema_read_list(node, read_denied_license, compiler, error);
}

static int read_unknown_license(const struct yaml_node *node, void *compiler, struct error *error)
{
    return schema_read_choice(node, "deny allow",
                              &SCALAR(compiler, UNKNOWN_LICENSE)->allows_unknown_license, error);
}

static int read_licenses(const struct yaml_node *node, void *compiler, struct error *error)
{
    static const struct schema_key keys[] = {
        {"allow", .read = read_allowed_licenses},
        {"deny", .read = read_denied_licenses},
        {"unknown", .read = read_unknown_license},
        {0},
    };

    if (node->kind != NODE_MAP)
        return FAIL_AT(node, error, "say which these are: {allow: [...]} or {deny: [...]}");
    settings_of(compiler)->checks_licenses = true;
    return schema_read_map(node, keys, compiler, error);
}

static int read_script_entry(const struct yaml_node *node, void *compiler, struct error *error)
{
    return add_selector(compiler, node, (struct package_rule){.kind = PACKAGE_RULE_MAY_RUN_CODE},
                        error);
}

static int read_allowed_scripts(const struct yaml_node *node, void *compiler, struct error *error)
{
    return schema_read_list(node, read_script_entry, compiler, error);
}

static int read_install_scripts(const struct yaml_node *node, void *compiler, struct error *error)
{
    static const struct schema_key keys[] = {{"allow", .read = read_allowed_scripts}, {0}};

    if (node->kind == NODE_LIST)
        return FAIL_AT(node, error, "write the list as {allow: [...]}");
    if (node->kind != NODE_MAP)
        return schema_read_choice(node, "allow deny", &SCALAR(compiler, SCRIPTS)->refuses_scripts,
                                  error);
    SCALAR(compiler, SCRIPTS)->refuses_scripts = true;
    return schema_read_map(node, keys, compiler, error);
}

static int read_unknown_age(const struct yaml_node *node, void *compiler, struct error *error)
{
    return schema_read_choice(node, UNKNOWN_AGE_NAMES, &SCALAR(compiler, UNKNOWN_AGE)->unknown_age,
                              error);
}

static int read_file_size(const struct yaml_node *node, void *compiler, struct error *error)
{
    return schema_read_size(node, &SCALAR(compiler, FILE_SIZE)->file_size_max, error);
}

static int read_total_size(const struct yaml_node *node, void *compiler, struct error *error)
{
    return schema_read_size(node, &SCALAR(compiler, TOTAL_SIZE)->total_size_max, error);
}

static int read_block(const struct yaml_node *node, void *compiler, struct error *error)
{
    return schema_read_choice(node, SEVERITY_NAMES, &SCALAR(compiler, BLOCK)->blocked_severity,
                              error);
}

static int read_max_age(const struct yaml_node *node, void *compiler, struct error *error)
{
    return read_age(node, &SCALAR(compiler, MAX_AGE)->advisory_age_ms, error);
}

static int read_on_stale(const struct yaml_node *node, void *compiler, struct error *error)
{
    return schema_read_choice(node, "deny allow", &SCALAR(compiler, ON_STALE)->allows_stale, error);
}

static int read_advisories(const struct yaml_node *node, void *target, struct error *error)
{
    static const struct schema_key keys[] = {
        {"block", .read = read_block},
        {"max_age", .read = read_max_age},
        {"on_stale", .read = read_on_stale},
        {0},
    };
    struct policy_compiler *compiler = target;

    if (!(compiler->packages.scalars_set >> SCALAR_BLOCK & 1))
        settings_of(compiler)->blocked_severity = SEVERITY_MALWARE;
    return node->kind == NODE_MAP ? schema_read_map(node, keys, compiler, error)
                                  : read_block(node, compiler, error);
}

int packages_read_section(const struct yaml_node *node, void *compiler, struct error *error)
{
    static const struct schema_key keys[] = {
        {"registries", .read = packages_read_registries},
        {"offline", .read = read_offline},
        {"min_age", .read = read_min_age},
        {"unknown_age", .read = read_unknown_age},
        {"only", .read = read_only},
        {"lockfiles", .read = read_lockfiles},
        {"deny", .read = read_deny},
        {"advisories", .read = read_advisories},
        {"licenses", .read = read_licenses},
        {"install_scripts", .read = read_install_scripts},
        {"exceptions", .read = read_exceptions},
        {"max_file_size", .read = read_file_size},
        {"max_total_size", .read = read_total_size},
        {0},
    };

    ((struct policy_compiler *)compiler)->builder.head.governs_packages = true;
    return node->kind == NODE_MAP ? schema_read_map(node, keys, compiler, error)
                                  : packages_read_registries(node, compiler, error);
}

int package_section_finish(struct package_section *section, struct policy_builder *builder,
                           struct error *error)
{
    struct package_settings *settings = &builder->head.packages;

    if (!(section->scalars_set >> SCALAR_FILE_SIZE & 1))
        settings->file_size_max = UNLIMITED;
    if (!(section->scalars_set >> SCALAR_TOTAL_SIZE & 1))
        settings->total_size_max = UNLIMITED;
    if (!(section->scalars_set >> SCALAR_MAX_AGE & 1))
        settings->advisory_age_ms = DEFAULT_ADVISORY_AGE_MS;
    if (section->min_age_place[0] && !(section->scalars_set >> SCALAR_MIN_AGE & 1))
        return FAIL(error, -EINVAL, "%s: min_age needs its age, as in {default: 3d, except: [...]}",
                    section->min_age_place);
    if (section->scalars_set == 0 && buffer_size(&section->rules) == 0 &&
        !settings->checks_licenses)
        return 0;
    settings->has_rules = true;
    settings->digest = digest_of(buffer_slice(&section->rules));
    settings->digest = digest_of(SLICE_OF_OBJECT(*settings));
    keyed_finish(&section->writer, &section->rules);
    settings->rules = policy_builder_add_string(builder, buffer_slice(&section->rules));
    settings->rules_size = (uint32_t)buffer_size(&section->rules);
    return section->rules.failed || builder->strings.failed ? fail_too_large(error) : 0;
}

static int append_path(const struct yaml_node *node, void *paths, struct error *error)
{
    (void)error;
    return json_array_append_new(paths, json_string(node->text.data));
}

json_t *packages_list_lockfiles(struct slice text)
{
    CLEANUP(yaml_release) struct yaml_node *root = NULL;
    json_t *paths = json_array();
    struct error ignored;

    if (yaml_parse(text, "", &root, &ignored) < 0 || root->kind != NODE_MAP)
        return paths;
    for (const struct yaml_node *section = root->first; section; section = section->next)
        for (const struct yaml_node *member = section->first; member; member = member->next)
            if (slice_is_nocase(section->key->text, "packages") && member->key &&
                slice_is_nocase(member->key->text, "lockfiles") && member->kind != NODE_EMPTY)
                ignore_result(schema_read_list(member, append_path, paths, &ignored));
    return paths;
}
