#include "lib/package/ecosystems/oci/layout.h"
#include "pkgcache/ecosystems/oci/manifest.h"
#include "pkgcache/http/token.h"
#include "tests/unit/pkgcache/transform.h"
#include "tests/unit/unit.h"

#define HEX "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcde"
#define DIGEST_A "sha256:" HEX "a"
#define DIGEST_B "sha256:" HEX "b"
#define CONFIG "\"config\":{\"digest\":\"" DIGEST_A "\",\"size\":2}"

static void describe_manifest(struct slice input, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer catalog = {0};
    struct catalog_item item;

    if (transform_in_memory(oci_build_catalog, ECOSYSTEM_OCI, "a/b", input, &catalog) < 0) {
        buffer_add_text(out, "refused");
        return;
    }
    for (struct slice rest = keyed_records(buffer_slice(&catalog)); catalog_next(&rest, &item);)
        buffer_format(out, "%.*s %.*s;", SLICE_ARGS(item.key), SLICE_ARGS(item.extra));
}

TEST(a_manifest_is_read_only_if_every_client_would_read_it_alike)
{
    static const struct example examples[] = {
        {"{\"schemaVersion\":2," CONFIG ",\"layers\":[{\"digest\":\"" DIGEST_B "\"}]}",
         DIGEST_A " blob;manifest " OCI_MANIFEST_TYPE ";" DIGEST_B " blob;"},
        {"{\"schemaVersion\":2,\"mediaType\":\"" DOCKER_INDEX_TYPE
         "\",\"manifests\":[{\"digest\":\"" DIGEST_B "\"}]}",
         "manifest " DOCKER_INDEX_TYPE ";" DIGEST_B " manifest;"},
        {"{\"schemaVersion\":2," CONFIG ",\"manifests\":[]}", "refused"},
        {"{\"schemaVersion\":2," CONFIG ",\"mediaType\":\"" OCI_INDEX_TYPE "\"}", "refused"},
        {"{\"schemaVersion\":2," CONFIG "," CONFIG "}", "refused"},
        {"{\"schemaVersion\":2," CONFIG ",\"layers\":[{\"digest\":\"md5:00\"}]}", "refused"},
        {"{\"schemaVersion\":1,\"fsLayers\":[]}", "refused"},
        {"<html>", "refused"},
    };

    assert_examples(describe_manifest, examples);
}

static void describe_challenge(struct slice input, struct buffer *out)
{
    if (!token_service_url(input, out))
        buffer_add_text(out, "none");
}

TEST(a_challenge_gives_the_token_services_url)
{
    static const struct example examples[] = {
        {"Bearer realm=\"https://t.test/a\",service=\"r\",scope=\"repository:a/b:pull,push\"",
         "https://t.test/a?service=r&scope=repository%3Aa%2Fb%3Apull%2Cpush"},
        {"bearer service=r, realm=\"https://t.test/?x=1\", error=\"invalid_token\"",
         "https://t.test/?x=1&service=r"},
        {"Bearer service=\"r\"", "none"},
        {"Basic realm=\"https://t.test\"", "none"},
    };

    assert_examples(describe_challenge, examples);
}

static void describe_layout(struct slice input, struct buffer *out)
{
    struct layout_match match;

    if (layout_recognise(input, SLICE(""), &match))
        buffer_format(out, "%s %s%s", match.name, match.version, match.is_doubtful ? "?" : "");
}

TEST(an_image_is_recognised_below_any_prefix)
{
    static const struct example examples[] = {
        {"/v2/library/a/manifests/" DIGEST_A, "library/a " DIGEST_A},
        {"/artifactory/api/docker/hub/v2/a/v2/b/blobs/" DIGEST_A, "a/v2/b "},
        {"/v2/a/manifests/latest", "a latest?"},
        {"/v2/a/blobs/12", ""},
        {"/v2/manifests/latest", ""},
        {"/v1/a/manifests/latest", ""},
    };

    assert_examples(describe_layout, examples);
}
