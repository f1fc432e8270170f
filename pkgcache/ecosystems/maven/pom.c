#include "pkgcache/ecosystems/maven/pom.h"

#include "lib/formats/xml.h"
#include "lib/package/license/names.h"
#include "lib/package/registry.h"

struct pom_reader {
    struct buffer licenses;
    char license_name[KIB], license_url[KIB];
    char group[PACKAGE_NAME_MAX], artifact[PACKAGE_NAME_MAX], version[PACKAGE_VERSION_MAX];
};

static bool names_license(const char *text)
{
    char storage[2 * LICENSE_TEXT_MAX];
    struct buffer expression = BUFFER_IN(storage);

    license_append(&expression, "OR", slice_of(text));
    return buffer_size(&expression) > 0 &&
           !slice_is(buffer_slice(&expression), LICENSE_NOT_UNDERSTOOD);
}

/* The POM reference says that a user may choose any one of several licences. */
static void add_license(struct pom_reader *reader)
{
    const char *text = LICENSE_NOT_UNDERSTOOD;

    if (names_license(reader->license_name))
        text = reader->license_name;
    else if (names_license(reader->license_url))
        text = reader->license_url;
    license_append(&reader->licenses, "OR", slice_of(text));
    reader->license_name[0] = reader->license_url[0] = '\0';
}

static void visit(void *context, const struct xml_element *element)
{
    struct slice path = element->path, text = element->text;
    struct pom_reader *reader = context;

    if (slice_is(path, "/project/licenses/license/name"))
        TEXT_COPY(reader->license_name, text);
    else if (slice_is(path, "/project/licenses/license/url"))
        TEXT_COPY(reader->license_url, text);
    else if (slice_is(path, "/project/licenses/license"))
        add_license(reader);
    else if (slice_is(path, "/project/parent/groupId"))
        TEXT_COPY(reader->group, text);
    else if (slice_is(path, "/project/parent/artifactId"))
        TEXT_COPY(reader->artifact, text);
    else if (slice_is(path, "/project/parent/version"))
        TEXT_COPY(reader->version, text);
}

static void write_parent(struct pom_reader *reader, struct buffer *out)
{
    char path[PACKAGE_PATH_MAX];

    for (char *dot; (dot = strchr(reader->group, '.'));)
        *dot = '/';
    if (TEXT_FORMAT(path, "%s/%s/%s/%s-%s.pom", reader->group, reader->artifact, reader->version,
                    reader->artifact, reader->version) &&
        package_path_is_valid(slice_of(path)))
        buffer_add_text(out, path);
}

int maven_summarise_pom(struct transform *transform, struct error *error)
{
    char storage[LICENSE_TEXT_MAX];
    struct pom_reader reader = {.licenses = BUFFER_IN(storage)};
    struct buffer *out = &transform->out.text;
    const bool is_read = xml_walk(transform->source.bytes, visit, &reader) == 0;

    (void)error;
    if (is_read)
        buffer_add(out, reader.licenses.failed ? SLICE(LICENSE_NOT_UNDERSTOOD)
                                               : buffer_slice(&reader.licenses));
    buffer_add_text(out, "\n");
    if (is_read)
        write_parent(&reader, out);
    buffer_add_text(out, "\n");
    return 0;
}
