#include "microvm/image/sources.h"

#include "lib/base/text.h"

enum {
    HTTP_PORT = 80
};

static void add_line(struct buffer *list, const struct registry_root *root, const char *suite,
                     enum sources_reader reader)
{
    struct slice origin = slice_head(slice_of(root->url), root->path_offset), host = {0};
    char port[sizeof(":65535")];

    if (reader == SOURCES_FOR_BUILDER || !slice_strip_prefix_nocase(&origin, "https://")) {
        buffer_format(list, "deb %s %s main\n", root->url, suite);
        return;
    }
    if (slice_ends_with(origin, "]") || !slice_cut_last(origin, ':', &host, NULL))
        host = origin;
    TEXT_FORMAT(port, ":%u", root->clear_port);
    buffer_format(list, "deb http://%.*s%s%.*s %s main\n", SLICE_ARGS(host),
                  root->clear_port == HTTP_PORT ? "" : port, SLICE_ARGS(registry_root_path(root)),
                  suite);
}

static const struct registry_root *find_archive(const struct config *config, const char *suite)
{
    const struct registry *apt = registries_find(&config->registries, SLICE("apt"));

    for (size_t i = 0; apt && i < apt->root_count; i++)
        if (registry_root_has_suite(&apt->roots[i], suite))
            return &apt->roots[i];
    return NULL;
}

int sources_format(const struct config *config, enum sources_reader reader, struct buffer *list,
                   struct error *error)
{
    static const char *const pockets[] = {"updates", "security"};
    struct registry_root mirror;
    char suite[2 * REGISTRY_WORD_MAX];
    int status = registry_root_parse(slice_of(config->image.mirror), &mirror, error);

    if (status < 0)
        return status;
    add_line(list, &mirror, config->image.suite, reader);
    for (size_t i = 0; i < ARRAY_SIZE(pockets); i++) {
        TEXT_FORMAT(suite, "%s-%s", config->image.suite, pockets[i]);
        const struct registry_root *archive = find_archive(config, suite);
        if (archive)
            add_line(list, archive, suite, reader);
    }
    return list->failed ? FAIL_MEMORY(error) : 0;
}
