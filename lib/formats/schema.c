#include "lib/formats/schema.h"

#include "lib/base/text.h"
#include "lib/formats/units.h"

bool mistakes_add(struct mistake_list *list, const struct error *error)
{
    if (!list || list->count == MISTAKES_MAX)
        return false;

    struct slice last = buffer_slice(&list->lines);
    slice_strip_suffix(&last, "\n");
    slice_cut_last(last, '\n', NULL, &last);
    if (!slice_is(last, error->text)) {
        buffer_format(&list->lines, "%s\n", error->text);
        list->count++;
    }
    return list->count < MISTAKES_MAX;
}

/* The parser bounds the depth of the recursion. */
void schema_collect_mistakes(struct yaml_node *root, struct mistake_list *list)
{
    root->mistakes = list;
    for (struct yaml_node *child = root->first; child; child = child->next)
        schema_collect_mistakes(child, list);
}

/* Searches `keys` and their nested tables for `name`, and writes its dotted path. */
static bool find_nested(const struct schema_key *keys, struct slice name, char *path, size_t size)
{
    char below[128];

    for (; keys->name; keys++) {
        if (slice_is_nocase(name, keys->name))
            return text_format(path, size, "%s", keys->name);
        if (keys->keys && find_nested(keys->keys, name, below, sizeof(below)))
            return text_format(path, size, "%s.%s", keys->name, below);
    }
    return false;
}

static int fail_unknown_key(const struct yaml_node *key, const struct schema_key *keys,
                            struct error *error)
{
    struct suggestion nearest = {.typed = key->text};
    char storage[256], path[128];
    struct buffer known = BUFFER_IN(storage);

    if (find_nested(keys, key->text, path, sizeof(path)))
        return FAIL_AT(key, error, "unknown key '%s' here; it belongs at %s", key->text.data, path);
    for (const struct schema_key *candidate = keys; candidate->name; candidate++) {
        suggestion_offer(&nearest, candidate->name);
        buffer_format(&known, "%s%s", buffer_size(&known) ? ", " : "", candidate->name);
    }
    if (nearest.best)
        return FAIL_AT(key, error, "unknown key '%s'; did you mean '%s'?", key->text.data,
                       nearest.best);
    return FAIL_AT(key, error, "unknown key '%s'; the keys here are %.*s", key->text.data,
                   SLICE_ARGS(buffer_slice(&known)));
}

static int read_member(const struct yaml_node *member, const struct schema_key *keys, void *target,
                       struct error *error)
{
    const struct schema_key *key = keys;

    while (key->name && !slice_is_nocase(member->key->text, key->name))
        key++;
    if (!key->name)
        return fail_unknown_key(member->key, keys, error);
    if (key->keys)
        return schema_read_map(member, key->keys, (char *)target + key->offset, error);
    return member->kind == NODE_EMPTY ? 0 : key->read(member, (char *)target + key->offset, error);
}

int schema_read_map(const struct yaml_node *node, const struct schema_key *keys, void *target,
                    struct error *error)
{
    if (node->kind != NODE_MAP && node->kind != NODE_EMPTY)
        return FAIL_AT(node, error, "expected keys here, such as '%s:'", keys->name);

    int result = 0;
    for (const struct yaml_node *member = node->first; member; member = member->next) {
        const int status = read_member(member, keys, target, error);
        result = status < 0 ? status : result;
        if (status < 0 && !mistakes_add(node->mistakes, error))
            break;
    }
    return result;
}

int schema_read_list(const struct yaml_node *node, schema_reader *read, void *target,
                     struct error *error)
{
    if (node->kind != NODE_LIST)
        return read(node, target, error);

    int result = 0;
    for (const struct yaml_node *item = node->first; item; item = item->next) {
        const int status = item->kind == NODE_EMPTY ? 0 : read(item, target, error);
        result = status < 0 ? status : result;
        if (status < 0 && !mistakes_add(node->mistakes, error))
            break;
    }
    return result;
}

static int expect_scalar(const struct yaml_node *node, struct error *error)
{
    if (node->kind == NODE_SCALAR)
        return 0;
    return FAIL_AT(node, error, "expected a single value here, not %s",
                   node->kind == NODE_LIST ? "a list" : "keys");
}

int schema_read_text(const struct yaml_node *node, char *out, size_t size, struct error *error)
{
    if (expect_scalar(node, error) < 0)
        return -EINVAL;
    if (!text_copy(out, size, slice_trim(node->text)))
        return FAIL_AT(node, error, "this is longer than %zu characters", size - 1);
    return 0;
}

int schema_read_number(const struct yaml_node *node, uint32_t minimum, uint32_t maximum,
                       uint32_t *number, struct error *error)
{
    uint64_t value;

    if (expect_scalar(node, error) < 0)
        return -EINVAL;
    if (slice_to_number(slice_trim(node->text), 10, maximum, &value) < 0 || value < minimum)
        return FAIL_AT(node, error, "'%s' is not a whole number from %u to %u", node->text.data,
                       minimum, maximum);
    *number = (uint32_t)value;
    return 0;
}

int schema_read_choice(const struct yaml_node *node, const char *choices, uint32_t *choice,
                       struct error *error)
{
    struct slice rest = slice_of(choices), word;

    if (expect_scalar(node, error) < 0)
        return -EINVAL;
    for (uint32_t index = 0; slice_next_word(&rest, &word); index++) {
        if (slice_equal_nocase(slice_trim(node->text), word)) {
            *choice = index;
            return 0;
        }
    }
    return FAIL_AT(node, error, "'%s' is not supported here; the choices are: %s", node->text.data,
                   choices);
}

int schema_read_boolean(const struct yaml_node *node, void *target, struct error *error)
{
    uint32_t choice;

    if (schema_read_choice(node, "false true no yes off on", &choice, error) < 0)
        return FAIL_AT(node, error, "expected true or false here");
    *(bool *)target = choice % 2 == 1;
    return 0;
}

int schema_read_size(const struct yaml_node *node, void *target, struct error *error)
{
    if (expect_scalar(node, error) < 0)
        return -EINVAL;
    return units_parse_size(node->text, target, error) < 0 ? FAIL_LOCATED(node, error, -EINVAL) : 0;
}

int schema_read_duration(const struct yaml_node *node, void *target, struct error *error)
{
    if (expect_scalar(node, error) < 0)
        return -EINVAL;
    if (units_parse_duration(node->text, target, error) < 0)
        return FAIL_LOCATED(node, error, -EINVAL);
    return 0;
}

int schema_read_version(const struct yaml_node *node, void *target, struct error *error)
{
    (void)target;
    if (slice_is(node->text, "1") || slice_is(node->text, "1.0"))
        return 0;
    return FAIL_AT(node, error, "this Postern reads version 1, not '%s'", node->text.data);
}

int schema_keep_node(const struct yaml_node *node, void *target, struct error *error)
{
    (void)error;
    *(const struct yaml_node **)target = node;
    return 0;
}
