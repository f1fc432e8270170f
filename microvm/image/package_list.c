#include "microvm/image/package_list.h"

#include "lib/files/path.h"
#include "lib/package/stanza.h"

#define DATABASE_SIZE_MAX (64 * MIB)

static const struct package_database_format {
    const char *type, *path;
    const char *name, *version, *architecture; /* the names of these fields in a stanza */
} databases[] = {
    {"deb", "var/lib/dpkg/status", "Package", "Version", "Architecture"},
    {"apk", "lib/apk/db/installed", "P", "V", "A"},
};

static json_t *copy_field(struct slice stanza, const char *name)
{
    const struct slice value = stanza_field(stanza, name);
    return json_sprintf("%.*s", SLICE_ARGS(value));
}

static json_t *describe(const struct package_database_format *database, struct slice stanza)
{
    return json_pack("{ss so so so}", "type", database->type, "name",
                     copy_field(stanza, database->name), "version",
                     copy_field(stanza, database->version), "architecture",
                     copy_field(stanza, database->architecture));
}

json_t *package_list_read(int root)
{
    json_t *all = json_array();

    for (size_t i = 0; i < ARRAY_SIZE(databases); i++) {
        CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(DATABASE_SIZE_MAX);
        ignore_result(path_read_in_root(root, databases[i].path, &text));
        for (struct slice rest = buffer_slice(&text), stanza; stanza_next(&rest, &stanza);) {
            const struct slice state = stanza_field(stanza, "Status");
            if (state.size == 0 || slice_ends_with(state, " installed"))
                json_array_append_new(all, describe(&databases[i], stanza));
        }
    }
    return all;
}
