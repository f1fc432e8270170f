#include "microvm/image/contents.h"

#include "lib/base/file.h"
#include "lib/files/path.h"
#include "lib/package/stanza.h"

static const struct {
    const char *type, *path;
    const char *name, *version, *architecture; /* its fields */
} databases[] = {
    {"deb", "var/lib/dpkg/status", "Package", "Version", "Architecture"},
    {"apk", "lib/apk/db/installed", "P", "V", "A"},
};

json_t *contents_list(int root)
{
    json_t *all = json_array();

    for (size_t i = 0; i < ARRAY_SIZE(databases); i++) {
        CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(64 * MIB);
        ignore_result(path_read_in_root(root, databases[i].path, &text));
        for (struct slice rest = buffer_slice(&text), stanza; stanza_next(&rest, &stanza);) {
            const struct slice state = stanza_field(stanza, "Status");
            if (state.size == 0 || slice_ends_with(state, " installed"))
                json_array_append_new(
                    all,
                    json_pack(
                        "{ss so so so}", "type", databases[i].type, "name",
                        json_sprintf("%.*s", SLICE_ARGS(stanza_field(stanza, databases[i].name))),
                        "version",
                        json_sprintf("%.*s",
                                     SLICE_ARGS(stanza_field(stanza, databases[i].version))),
                        "architecture",
                        json_sprintf("%.*s",
                                     SLICE_ARGS(stanza_field(stanza, databases[i].architecture)))));
        }
    }
    return all;
}
