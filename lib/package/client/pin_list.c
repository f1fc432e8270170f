#include "lib/package/client/client.h"
#include "lib/package/range.h"

bool pin_is_valid(enum ecosystem ecosystem, struct slice name, struct slice version)
{
    slice_strip_suffix(&version, LOCKFILE_DESCRIPTION_SUFFIX);
    return ecosystem_normalise(ecosystem, name).text[0] && package_version_is_valid(version);
}

bool tool_is_valid(enum ecosystem ecosystem, struct slice name, struct slice range)
{
    return ecosystem_normalise(ecosystem, name).text[0] && range.size < PACKAGE_VERSION_MAX &&
           slice_is_alphanumeric_or(range, " .,+-_*<>=!~^|") &&
           version_range_check(ecosystem, range, &(struct error){0}) == 0;
}

static bool read_package(struct slice line, struct lockfile_pin *pin)
{
    pin->kind = PIN_PACKAGE;
    slice_next_word(&line, &pin->version);
    pin->checksums = line;
    if (slice_strip_suffix(&pin->version, LOCKFILE_DESCRIPTION_SUFFIX))
        pin->part = PART_DESCRIPTION;
    for (struct slice word; slice_next_word(&line, &word);)
        if (!checksums_add_named(&(struct checksums){0}, word))
            return false;
    return pin_is_valid(pin->ecosystem, pin->name, pin->version);
}

static bool read_line(struct slice line, struct lockfile_pin *pin)
{
    slice_next_word(&line, &pin->name);
    if (slice_trim(line).size == 0) {
        const int ecosystem = ecosystem_find(pin->name);
        pin->kind = PIN_ECOSYSTEM;
        pin->ecosystem = (enum ecosystem)MAX(ecosystem, 0);
        pin->has_ecosystem = ecosystem >= 0;
        return true;
    }
    if (slice_is(pin->name, "#tool")) {
        pin->kind = PIN_TOOL;
        slice_next_word(&line, &pin->name);
        pin->version = slice_trim(line);
        return tool_is_valid(pin->ecosystem, pin->name, pin->version);
    }
    if (!slice_is_among(pin->name, "#file #remark"))
        return read_package(line, pin);
    pin->kind = slice_is(pin->name, "#file") ? PIN_FILE : PIN_REMARK;
    pin->name = slice_trim(line);
    return true;
}

int pin_list_next(struct slice *rest, struct lockfile_pin *pin)
{
    struct slice line;

    *pin = (struct lockfile_pin){.ecosystem = pin->ecosystem, .has_ecosystem = pin->has_ecosystem};
    if (!slice_next(rest, '\n', &line))
        return pin->has_ecosystem ? 0 : -EINVAL;
    return read_line(line, pin) && pin->has_ecosystem ? 1 : -EINVAL;
}

json_t *pin_list_texts(struct slice pins, enum pin_kind kind)
{
    json_t *texts = json_array();

    for (struct lockfile_pin pin = {0}; pin_list_next(&pins, &pin) > 0;)
        if (pin.kind == kind)
            json_array_append_new(texts, json_stringn(pin.name.data, pin.name.size));
    return texts;
}

size_t pin_list_count(struct slice pins)
{
    CLEANUP(json_release) json_t *seen = json_object();
    char key[PACKAGE_NAME_MAX + PACKAGE_VERSION_MAX + 16];

    for (struct lockfile_pin pin = {0}; pin_list_next(&pins, &pin) > 0;) {
        TEXT_FORMAT(key, "%d %s %.*s", pin.ecosystem,
                    ecosystem_normalise(pin.ecosystem, pin.name).text, SLICE_ARGS(pin.version));
        if (pin.kind == PIN_PACKAGE)
            json_object_set_new(seen, key, json_true());
    }
    return json_object_size(seen);
}
