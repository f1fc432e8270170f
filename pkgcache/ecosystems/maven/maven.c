/*
 * Maven repositories: GROUP/ARTIFACT/VERSION/FILE. No index lists the files, so each file is
 * checked against the checksum file beside it, and dated by its Last-Modified.
 */
#include "lib/base/file.h"
#include "lib/package/ecosystems/maven/layout.h"
#include "pkgcache/ecosystems/maven/license.h"
#include "pkgcache/ecosystems/maven/metadata.h"

#define METADATA "maven-metadata.xml"
#define XML "text/xml"
#define HASHED_SIZE_MAX (8 * MIB) /* limits the metadata that is hashed on the event loop */
#define CHECKSUM_FILE_MAX KIB

static const struct index_format format = {"maven", maven_build_catalog, {.may_compress = true}};

struct maven_coordinates {
    struct package_name name; /* GROUP:ARTIFACT */
    struct slice directory;   /* the artifact's directory, with no final slash */
    struct slice version;
};

static int choose_artifact(struct request_run *run, struct slice directory, bool has_version,
                           struct maven_coordinates *coordinates)
{
    *coordinates = (struct maven_coordinates){0};
    slice_strip_suffix(&directory, "/");
    if (has_version &&
        (!slice_cut_last(directory, '/', &directory, &coordinates->version) ||
         !package_version_is_valid(coordinates->version) || !slice_contains(directory, "/")))
        return request_refuse_path(run);
    coordinates->directory = directory;
    /* Accept only one spelling of a group, the one with a slash for each dot. */
    if (!TEXT_COPY(coordinates->name.text, directory) || slice_contains(directory, ":") ||
        slice_contains(path_directory(directory), "."))
        return request_refuse_path(run);
    for (char *slash; (slash = strchr(coordinates->name.text, '/'));)
        *slash = strchr(slash + 1, '/') ? '.' : ':';
    return request_choose_registry(run, slice_of(coordinates->name.text));
}

/*
 * Strips a checksum suffix such as ".sha1" and returns its kind. Returns -ENOENT if there is none.
 */
static int strip_checksum(struct slice *file)
{
    struct slice stem, suffix = {0};

    slice_cut_last(*file, '.', &stem, &suffix);

    const int kind = checksum_find_kind(suffix);
    if (kind < 0 || kind >= CHECKSUM_PLAIN_KINDS)
        return -ENOENT;
    *file = stem;
    return kind;
}

static int serve_checksum_of(const struct request_run *run, const struct store_object *object,
                             enum checksum_kind kind)
{
    CLEANUP(multi_hasher_free) struct multi_hasher hasher = {0};
    CLEANUP(file_unmap) struct slice text = {0};
    struct checksums sums = {0};

    if (object->size > HASHED_SIZE_MAX || multi_hasher_start(&hasher, 1U << kind) < 0)
        return request_refuse(run, REASON_FILE_TOO_LARGE, "it is an index");
    if (request_map(run, object, &text) < 0)
        return -EIO;
    multi_hasher_add(&hasher, text);
    multi_hasher_finish(&hasher, &sums);

    const struct checksum_text hex = checksums_hex(&sums, kind);
    return request_serve_text(run, slice_of(hex.text), "text/plain");
}

static int date_version(const struct request_run *run, const void *context, struct package *package)
{
    const struct maven_coordinates *coordinates = context;
    const struct cache_location pom =
        request_locate(run, "%.*s/%.*s/%.*s-%.*s.pom", SLICE_ARGS(coordinates->directory),
                       SLICE_ARGS(package->version), SLICE_ARGS(path_base(coordinates->directory)),
                       SLICE_ARGS(package->version));

    return request_need_date(run, &pom, package);
}

/*
 * A group's directory also has a maven-metadata.xml, so the name is not checked against the rules
 * here.
 */
static int need_listing(const struct request_run *run, const struct maven_coordinates *coordinates,
                        struct store_object *view)
{
    static const struct view_format xml = {"maven-xml", XML, maven_render};
    CLEANUP(index_close)
    struct package_index index = {&format, .name = slice_of(coordinates->name.text)};

    index.location = request_locate(run, "%.*s/" METADATA, SLICE_ARGS(coordinates->directory));
    index.files = request_locate(run, "%.*s/", SLICE_ARGS(coordinates->directory));

    const int status = index_open(&index, run, FRESHNESS_UNEXPIRED);
    return status < 0 ? status
                      : request_need_dated_view(run, &index, &xml, date_version, coordinates, view);
}

static int serve_metadata(struct request_run *run, int checksum)
{
    const struct slice directory = path_directory(run->path);
    const bool is_snapshot = slice_ends_with(directory, "-SNAPSHOT/");
    struct maven_coordinates coordinates;
    struct stored_document document;
    int status = choose_artifact(run, directory, is_snapshot, &coordinates);

    if (status < 0)
        return status;

    const struct cache_location location =
        request_locate(run, "%.*s" METADATA, SLICE_ARGS(directory));
    status = is_snapshot
                 ? request_need_document(run, &location, NULL, FRESHNESS_UNEXPIRED, &document)
                 : need_listing(run, &coordinates, &document.object);
    if (status < 0)
        return status;
    return checksum >= 0 ? serve_checksum_of(run, &document.object, (enum checksum_kind)checksum)
                         : request_serve_object(run, &document.object, XML);
}

/* Tries SHA-1 first, because every repository has it. */
static int read_checksum(const struct request_run *run, enum document_freshness freshness,
                         struct checksums *sums)
{
    static const enum checksum_kind kinds[] = {CHECKSUM_SHA1, CHECKSUM_SHA256, CHECKSUM_SHA512,
                                               CHECKSUM_MD5};

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        const struct cache_location location =
            request_locate(run, "%.*s.%s", SLICE_ARGS(run->path), checksum_name(kinds[i]));
        CLEANUP(file_unmap) struct slice text = {0};
        struct stored_document document;
        int status = request_need_document(run, &location, NULL, freshness, &document);
        if (status == -ENOENT)
            continue;
        if (status < 0 || (status = request_map(run, &document.object, &text)) < 0)
            return status;
        for (struct slice rest = slice_head(text, CHECKSUM_FILE_MAX), word;
             slice_next_word(&rest, &word);)
            if (checksums_add(sums, kinds[i], word))
                return 0;
        return request_refuse(run, REASON_REGISTRY_UNAVAILABLE, "its checksum file holds none");
    }
    return 0;
}

/* A POM or Gradle's module metadata, or the signature of one. */
static enum package_part part_of(struct slice ending)
{
    slice_strip_suffix(&ending, ".asc");
    return slice_is_among(ending, ".pom .module") ? PART_DESCRIPTION : PART_CODE;
}

/*
 * Clients look for many files that do not exist. One HEAD request finds that out, instead of one
 * request for each kind of checksum. Any other failure is left for the download to report.
 */
static int check_exists(const struct request_run *run, const struct cache_location *location)
{
    const int status = request_need_date(run, location, &(struct package){0});

    return status == -EIO ? 0 : status;
}

static int find_license(const struct request_run *run, struct slice ending,
                        struct pom_summary *summary)
{
    char path[PACKAGE_PATH_MAX];

    if (!TEXT_FORMAT(path, "%.*s.pom",
                     SLICE_ARGS(slice_head(run->path, run->path.size - ending.size))))
        return request_refuse_path(run);
    return maven_find_license(run, path, summary);
}

static int serve_file(const struct request_run *run, const struct maven_coordinates *coordinates,
                      struct slice ending)
{
    const bool is_mutable = slice_contains(path_base(run->path), "-SNAPSHOT");
    struct package_artifact artifact = {
        request_locate(run, "%.*s", SLICE_ARGS(run->path)),
        .package = {ECOSYSTEM_MAVEN, part_of(ending), slice_of(coordinates->name.text),
                    .version = coordinates->version},
        .is_dated_by_header = true,
    };
    const bool is_stored = store_find(run->store, artifact.location.key) != NULL;
    struct pom_summary pom = {0};
    int status = request_serve_stored(run, &artifact.location, true);

    if (status != -ENOENT)
        return status;
    status = is_stored ? 0 : check_exists(run, &artifact.location);
    if (status == 0 && request_limits(run)->needs_license && artifact.package.part == PART_CODE)
        status = find_license(run, ending, &pom);
    if (status < 0)
        return status;
    artifact.package.license = slice_of(pom.license);
    TEXT_COPY(artifact.url, slice_of(location_url(&artifact.location)));
    status = read_checksum(run, is_stored ? FRESHNESS_PINNED : FRESHNESS_UNEXPIRED,
                           &artifact.package.checksums);
    /* A stored file was verified when it was fetched. */
    if (status == -EIO && is_stored)
        status = 0;
    /*
     * A snapshot with no timestamp in its name is meant to be replaced, so its hash joins its
     * location.
     */
    if (is_mutable && artifact.package.checksums.kinds)
        artifact.location =
            request_locate(run, "%.*s/%.40s", SLICE_ARGS(run->path),
                           checksums_hex(&artifact.package.checksums,
                                         checksum_strongest(artifact.package.checksums.kinds))
                               .text);
    return status < 0 ? status : request_serve_artifact(run, &artifact);
}

static void name_file(const struct request_run *run, const struct maven_coordinates *coordinates,
                      struct slice ending)
{
    struct purl purl =
        purl_for(ECOSYSTEM_MAVEN, slice_of(coordinates->name.text), coordinates->version);
    struct slice classifier = {0}, type = {0};

    slice_cut(ending, '.', &classifier, &type);
    purl_qualify(&purl, "classifier", slice_skip(classifier, 1));
    purl_qualify(&purl, "type", slice_is(type, "jar") ? SLICE("") : type);
    request_name_package(run, &purl);
}

static int serve_checksum_file(const struct request_run *run)
{
    const struct cache_location location = request_locate(run, "%.*s", SLICE_ARGS(run->path));
    struct stored_document document;
    int status = request_need_document(run, &location, NULL, FRESHNESS_UNEXPIRED, &document);

    if (status < 0)
        return status;
    if (document.object.size > CHECKSUM_FILE_MAX)
        return request_refuse(run, REASON_REGISTRY_UNAVAILABLE, "it is too long for a checksum");
    return request_serve_object(run, &document.object, "text/plain");
}

static int serve(struct request_run *run)
{
    struct slice file = path_base(run->path), ending = {0};
    const int checksum = strip_checksum(&file);
    struct maven_coordinates coordinates;

    if (slice_is(file, METADATA))
        return serve_metadata(run, checksum);

    int status = choose_artifact(run, path_directory(run->path), true, &coordinates);
    if (status == 0 &&
        !maven_find_ending(path_base(coordinates.directory), coordinates.version, file, &ending))
        status = request_refuse_path(run);
    if (status < 0)
        return status;
    if (checksum < 0)
        name_file(run, &coordinates, ending);
    status = request_admit(run, &(struct package){ECOSYSTEM_MAVEN, part_of(ending),
                                                  .name = slice_of(coordinates.name.text)});
    if (status < 0)
        return status;
    return checksum < 0 ? serve_file(run, &coordinates, ending) : serve_checksum_file(run);
}

static int warm_file(const struct request_run *run, const char *stem, const char *ending)
{
    struct request_run file = *run;
    char path[PACKAGE_PATH_MAX];

    if (!TEXT_FORMAT(path, "%s%s", stem, ending) || !package_path_is_valid(slice_of(path)))
        return request_refuse_path(run);
    file.path = slice_of(path);
    return serve(&file);
}

/* Gradle's lockfiles name no files, so this fetches the POM, its parents and the usual others. */
static int warm(struct request_run *run, const struct lockfile_pin *pin)
{
    static const char *const optional_endings[] = {".module", ".jar"};
    struct slice group = {0}, artifact = {0};
    struct pom_summary pom;
    char stem[PACKAGE_PATH_MAX];
    int status = 0;

    slice_cut(pin->name, ':', &group, &artifact);
    TEXT_FORMAT(stem, "%.*s/%.*s/%.*s/%.*s-%.*s", SLICE_ARGS(group), SLICE_ARGS(artifact),
                SLICE_ARGS(pin->version), SLICE_ARGS(artifact), SLICE_ARGS(pin->version));
    for (char *dot; (dot = memchr(stem, '.', MIN(group.size, sizeof(stem) - 1)));)
        *dot = '/';
    if (!TEXT_FORMAT(pom.parent, "%s.pom", stem))
        return request_refuse_path(run);
    for (size_t i = 0; status == 0 && i <= MAVEN_PARENTS_MAX && pom.parent[0]; i++)
        if ((status = warm_file(run, pom.parent, "")) == 0)
            status = maven_read_pom(run, pom.parent, &pom);
    for (size_t i = 0; status == 0 && i < ARRAY_SIZE(optional_endings); i++)
        if ((status = warm_file(run, stem, optional_endings[i])) == -ENOENT)
            status = 0;
    return status;
}

const struct ecosystem_handler maven_handler = {.serve = serve, .warm = warm};
