/* Checks version orders and purls against public test vectors, found in $POSTERN_SHARED_DATA. */
#include <fcntl.h>

#include "lib/base/file.h"
#include "lib/formats/json.h"
#include "lib/package/ecosystems/apt/version.h"
#include "lib/package/ecosystems/maven/version.h"
#include "lib/package/ecosystems/pypi/version.h"
#include "lib/package/purl.h"
#include "tests/unit/unit.h"

static bool read_vectors(const char *name, struct buffer *text)
{
    char path[KIB];

    TEXT_FORMAT(path, "%s/%s", getenv("POSTERN_SHARED_DATA") ? getenv("POSTERN_SHARED_DATA") : "",
                name);
    *text = BUFFER_UP_TO(4 * MIB);
    return file_read(AT_FDCWD, path, text) == 0;
}

static char sign_of(int order)
{
    return order < 0 ? '<' : order > 0 ? '>' : '=';
}

static void check_order(version_order *compare, const char *name)
{
    struct slice line, a, sign, b;
    size_t count = 0, wrong = 0;
    struct buffer text;

    if (!read_vectors(name, &text))
        skip();
    for (struct slice rest = buffer_slice(&text); slice_next(&rest, '\n', &line);) {
        if (!slice_next_word(&line, &a) || strchr("#/", a.data[0]))
            continue;
        assert_true(slice_next_word(&line, &sign) && slice_next_word(&line, &b));
        count++;
        if ((sign_of(compare(a, b)) != sign.data[0] || sign_of(-compare(b, a)) != sign.data[0]) &&
            wrong++ < 20)
            print_message("not %.*s %c %.*s\n", SLICE_ARGS(a), sign.data[0], SLICE_ARGS(b));
    }
    buffer_free(&text);
    assert_true(count > 20);
    assert_int_equal(wrong, 0);
}

TEST(pypi_versions)
{
    check_order(pep440_compare, "versions/pypi-versions.txt");
    check_order(pep440_compare, "versions/pypi-versions-generated.txt");
}

TEST(debian_versions)
{
    check_order(debian_compare, "versions/debian-versions.txt");
    check_order(debian_compare, "versions/debian-versions-generated.txt");
}

TEST(maven_versions)
{
    check_order(maven_compare, "versions/maven-versions.txt");
    check_order(maven_compare, "versions/maven-versions-generated.txt");
}

TEST(semantic_versions)
{
    check_order(semver_compare, "versions/semver-versions.txt");
}

static struct purl purl_from(const json_t *parts)
{
    struct purl purl = {(enum ecosystem)ecosystem_find(slice_of(json_text(parts, "type"))),
                        slice_of(json_text(parts, "namespace")), slice_of(json_text(parts, "name")),
                        slice_of(json_text(parts, "version")),
                        .subpath = slice_of(json_text(parts, "subpath"))};
    const char *key;
    json_t *value;

    json_object_foreach(json_object_get(parts, "qualifiers"), key, value)
        purl_qualify(&purl, key, json_slice(value));
    return purl;
}

/* A test's input or output is either a purl string or an object of components. */
static void write_canonically(const json_t *side, struct buffer *out)
{
    char storage[PURL_MAX];
    struct purl purl;

    if (json_is_string(side))
        assert_ok(purl_parse(json_slice(side), &purl, storage));
    else
        purl = purl_from(side);
    purl_format(&purl, out);
}

TEST(package_urls)
{
    for (enum ecosystem ecosystem = 0; ecosystem < ECOSYSTEM_COUNT; ecosystem++) {
        char name[64], got[KIB], wanted[KIB];
        struct buffer text;
        const json_t *test;
        size_t i;
        TEXT_FORMAT(name, "purl/%s-test.json", ecosystem_describe(ecosystem)->purl_type);

        /* The shared data has no vectors for the ecosystems after Maven. */
        const bool has_vectors = read_vectors(name, &text);
        if (!has_vectors && ecosystem <= ECOSYSTEM_MAVEN)
            skip();
        if (!has_vectors)
            continue;

        CLEANUP(json_release) json_t *all = json_parse(buffer_slice(&text), NULL);
        buffer_free(&text);
        json_array_foreach(json_object_get(all, "tests"), i, test) {
            const json_t *output = json_object_get(test, "expected_output");
            struct buffer ours = BUFFER_IN(got), theirs = BUFFER_IN(wanted);
            write_canonically(json_object_get(test, "input"), &ours);
            if (json_is_string(output))
                buffer_add(&theirs, json_slice(output));
            else
                write_canonically(output, &theirs);
            assert_buffer(&ours, buffer_text(&theirs));
        }
        assert_true(i > 5);
    }
}
