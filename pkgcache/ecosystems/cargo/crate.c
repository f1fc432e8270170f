#include "pkgcache/ecosystems/cargo/crate.h"

#include "lib/formats/toml.h"

#define MANIFEST_SIZE_MAX (4 * MIB)

struct crate_reader {
    struct package_contents *contents;
    bool has_manifest;
    bool detects_script, has_default_script; /* build.rs counts unless the manifest says no */
};

static bool is_false(const json_t *value)
{
    return slice_is(json_slice(value), "false");
}

static bool has_plain_types(const json_t *types)
{
    const json_t *type;
    size_t i;

    json_array_foreach(types, i, type)
        if (!slice_is_among(json_slice(type), "lib rlib dylib cdylib staticlib"))
            return false;
    return true;
}

/* Cargo accepts both spellings of each key. */
static bool is_macro(const json_t *library)
{
    const json_t *flag = json_object_get(library, "proc-macro");
    const json_t *older_flag = json_object_get(library, "proc_macro");

    return (flag && !is_false(flag)) || (older_flag && !is_false(older_flag)) ||
           !has_plain_types(json_object_get(library, "crate-type")) ||
           !has_plain_types(json_object_get(library, "crate_type"));
}

/*
 * toml_parse() does not decode escapes, so one could hide a key. `cargo publish` writes none for a
 * printable character.
 */
static bool may_hide_key(struct slice text)
{
    return slice_contains(text, "\\u00") || slice_contains(text, "\\U000000") ||
           slice_contains(text, "\\x");
}

static int read_manifest(struct crate_reader *reader, struct slice text)
{
    CLEANUP(json_release) json_t *root = NULL;

    slice_strip_prefix(&text, UTF8_BYTE_ORDER_MARK);
    if (text.size > MANIFEST_SIZE_MAX || toml_parse(text, "", &root, &(struct error){0}) < 0)
        return -EBADMSG;

    const json_t *package = json_object_get(root, "package");
    if (!package && !(package = json_object_get(root, "project")))
        return -EBADMSG;

    const json_t *script = json_object_get(package, "build");
    reader->has_manifest = true;
    reader->detects_script |= !script;
    reader->contents->runs_code |= (script && !is_false(script)) || may_hide_key(text) ||
                                   is_macro(json_object_get(root, "lib"));
    license_append(&reader->contents->license, "AND", slice_of(json_text(package, "license")));
    return 0;
}

static int visit(void *context, struct slice name, struct archive_member *member)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    struct crate_reader *reader = context;

    /* A link could put a script where it is not looked for, and `cargo package` writes none. */
    reader->contents->runs_code |= contents_is_link(member);
    reader->has_default_script |= contents_is_below_top(name, "build.rs");
    /* toml_parse() cannot tell `build = false` from the name of this file. */
    reader->contents->runs_code |= contents_is_below_top(name, "false");
    if (!contents_is_below_top(name, "Cargo.toml"))
        return 0;
    return contents_read(member, &text) < 0 ? -EBADMSG : read_manifest(reader, buffer_slice(&text));
}

int cargo_examine(struct slice file, struct package_contents *contents)
{
    struct crate_reader reader = {.contents = contents};
    const int status = contents_walk(file, visit, &reader);

    contents->runs_code |= reader.detects_script && reader.has_default_script;
    return status == 0 && !reader.has_manifest ? -EBADMSG : status;
}
