#include "microvm/image/oci.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "lib/base/digest.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/files/path.h"
#include "microvm/image/extract.h"

#define BLOBS "blobs/sha256/"

enum {
    INDEX_DEPTH_MAX = 4,
    LAYERS_MAX = 256,
};

/* Opens a file of the archive. A blob's contents must match the digest in its name. */
static int open_member(int directory, const char *path, struct error *error)
{
    CLEANUP(fd_close) int file = path_open_in_root(directory, path);
    CLEANUP(file_unmap) struct slice contents = {0};
    struct slice wanted = slice_of(path);

    if (file < 0 || file_map(file, &contents) < 0)
        return FAIL(error, -EINVAL, "the archive lacks %.200s", path);

    const struct digest digest = digest_of(contents);
    if (slice_strip_prefix(&wanted, BLOBS) && !slice_is(wanted, digest_format(&digest).text))
        return FAIL(error, -EINVAL, "%.200s does not match its digest", path);
    return fd_take(&file);
}

static json_t *load_json(int directory, const char *path, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(16 * MIB);
    CLEANUP(fd_close) int file = open_member(directory, path, error);
    json_t *value =
        file >= 0 && fd_read_all(file, &text) == 0 ? json_parse(buffer_slice(&text), NULL) : NULL;

    if (!value && file >= 0)
        error_format(error, "%.200s is not JSON", path);
    return value;
}

static json_t *blob_path_of(const json_t *descriptor)
{
    struct slice digest = slice_of(json_text(descriptor, "digest"));

    slice_strip_prefix(&digest, "sha256:");
    return json_sprintf(BLOBS "%.*s", SLICE_ARGS(digest));
}

static bool is_supported_platform(const json_t *platform)
{
    return !platform || (strcmp(json_text(platform, "architecture"), "amd64") == 0 &&
                         strcmp(json_text(platform, "os"), "linux") == 0);
}

/* Attestations and signatures are listed beside the image that they are about. */
static bool is_about_another_image(const json_t *descriptor)
{
    const json_t *annotations = json_object_get(descriptor, "annotations");

    return json_object_get(annotations, "io.containerd.manifest.subject") ||
           json_object_get(annotations, "vnd.docker.reference.type") ||
           (json_object_get(descriptor, "artifactType") &&
            !slice_ends_with(slice_of(json_text(descriptor, "artifactType")),
                             "image.config.v1+json") &&
            !slice_ends_with(slice_of(json_text(descriptor, "artifactType")),
                             "container.image.v1+json"));
}

static bool has_file(int directory, const char *name)
{
    return faccessat(directory, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/*
 * Lower is better. An archive may list variants that it does not hold. Of those that it holds, the
 * lowest level of x86-64 runs on the most CPUs.
 */
static int rank_of(int directory, const json_t *descriptor)
{
    CLEANUP(json_release) json_t *path = blob_path_of(descriptor);
    const char *variant = json_text(json_object_get(descriptor, "platform"), "variant");
    const int level = variant[0] == 'v' && ascii_is_digit(variant[1]) ? variant[1] - '0' : 1;

    return path && has_file(directory, json_string_value(path)) ? level : INT_MAX;
}

static int choose_manifest(int directory, const json_t *index, const json_t **chosen,
                           struct error *error)
{
    const json_t *each;
    int best = INT_MAX;
    bool is_tied = false;
    size_t i;

    *chosen = NULL;
    json_array_foreach(json_object_get(index, "manifests"), i, each) {
        if (!is_supported_platform(json_object_get(each, "platform")) ||
            is_about_another_image(each))
            continue;

        const int rank = rank_of(directory, each);
        if (*chosen && rank == best)
            is_tied |= strcmp(json_text(*chosen, "digest"), json_text(each, "digest")) != 0;
        if (*chosen && rank >= best)
            continue;
        *chosen = each;
        best = rank;
        is_tied = false;
    }
    if (is_tied && best != INT_MAX)
        return FAIL(error, -EINVAL, "the archive has several images; save just one");
    return *chosen ? 0 : FAIL(error, -EINVAL, "the archive has no image for linux/amd64");
}

/*
 * Returns the OCI layout's image in the form of `docker save`: {"Config": PATH, "Layers": [PATH]}.
 */
static json_t *read_layout(int directory, struct error *error)
{
    CLEANUP(json_release) json_t *document = load_json(directory, "index.json", error);
    const json_t *chosen, *layer;
    size_t i;

    for (int depth = 0; json_object_get(document, "manifests") && depth < INDEX_DEPTH_MAX;
         depth++) {
        CLEANUP(json_release)
        json_t *path =
            choose_manifest(directory, document, &chosen, error) < 0 ? NULL : blob_path_of(chosen);
        json_decref(document);
        document = path ? load_json(directory, json_string_value(path), error) : NULL;
    }

    json_t *parts = document
                        ? json_pack("{so s[]}", "Config",
                                    blob_path_of(json_object_get(document, "config")), "Layers")
                        : NULL;
    json_array_foreach(json_object_get(document, "layers"), i, layer)
        json_array_append_new(json_object_get(parts, "Layers"), blob_path_of(layer));
    return parts;
}

static json_t *read_docker_list(int directory, struct error *error)
{
    CLEANUP(json_release) json_t *list = load_json(directory, "manifest.json", error);

    if (list && json_array_size(list) != 1)
        error_format(error, "the archive has several images; save just one");
    return json_array_size(list) == 1 ? json_incref(json_array_get(list, 0)) : NULL;
}

bool oci_is_layout(int directory)
{
    return has_file(directory, "oci-layout") ||
           (has_file(directory, "manifest.json") && !has_file(directory, "etc") &&
            !has_file(directory, "bin"));
}

int oci_unpack(int directory, const char *tree, json_t **settings, struct error *error)
{
    CLEANUP(json_release)
    json_t *parts =
        (has_file(directory, "oci-layout") ? read_layout : read_docker_list)(directory, error);
    CLEANUP(json_release)
    json_t *config = parts ? load_json(directory, json_text(parts, "Config"), error) : NULL;
    const json_t *layers = json_object_get(parts, "Layers"), *layer;
    size_t i;

    if (!config)
        return -EINVAL;
    if (!is_supported_platform(config))
        return FAIL(error, -EINVAL, "the image is for %.20s/%.20s, and guests are linux/amd64",
                    json_text(config, "os"), json_text(config, "architecture"));
    if (json_array_size(layers) == 0 || json_array_size(layers) > LAYERS_MAX)
        return FAIL(error, -EINVAL, "an image has from 1 to %d layers", LAYERS_MAX);
    json_array_foreach(layers, i, layer) {
        CLEANUP(fd_close)
        int file =
            open_member(directory, json_is_string(layer) ? json_string_value(layer) : "", error);
        if (file < 0 || extract_archive(file, tree, true, error) < 0)
            return FAIL_CONTEXT(error, -EINVAL, "layer %zu", i + 1);
    }
    *settings = json_incref(json_object_get(config, "config"));
    return 0;
}
