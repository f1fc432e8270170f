/*
 * Maven repositories: GROUP/ARTIFACT/VERSION/FILE. No index lists the files, so each file is
 * checked against the checksum file beside it, and dated by its Last-Modified.
 */
#include "lib/base/file.h"
#include "pkgcache/ecosystems/maven/metadata.h"
#include "pkgcache/request/handler.h"

#define METADATA "maven-metadata.xml"
#define XML "text/xml"
#define SUMMED_MAX (8 * MIB) /* limits the metadata that is hashed on the event loop */
#define CHECKSUM_FILE_MAX KIB

enum {
    DATES_MAX = 16 /* how many of the latest versions are dated for one index */
};

static const struct index_format format = {"maven", maven_catalogue, {.may_compress = true}};

struct coordinates {
    struct package_name name; /* GROUP:ARTIFACT */
    struct slice directory;   /* the artifact's directory, with no final slash */
    struct slice version;
};

static int choose_artifact(struct wanted *wanted, struct slice directory, bool has_version,
                           struct coordinates *at)
{
    *at = (struct coordinates){0};
    slice_strip_suffix(&directory, "/");
    if (has_version && (!slice_cut_last(directory, '/', &directory, &at->version) ||
                        !package_version_is_valid(at->version) || !slice_contains(directory, "/")))
        return request_refuse_path(wanted);
    at->directory = directory;
    /* Accept only one spelling of a group, the one with a slash for each dot. */
    if (!TEXT_COPY(at->name.text, directory) || slice_contains(directory, ":") ||
        slice_contains(path_directory(directory), "."))
        return request_refuse_path(wanted);
    for (char *slash; (slash = strchr(at->name.text, '/'));)
        *slash = strchr(slash + 1, '/') ? '.' : ':';
    return request_choose_registry(wanted, slice_of(at->name.text));
}

/*
 * Strips a checksum suffix such as ".sha1" and returns its kind. Returns -ENOENT if there is none.
 */
static int strip_checksum(struct slice *file)
{
    struct slice stem, suffix = {0};

    slice_cut_last(*file, '.', &stem, &suffix);

    const int kind = checksum_find_kind(suffix);
    if (kind < 0 || kind == CHECKSUM_GO)
        return -ENOENT;
    *file = stem;
    return kind;
}

static int serve_checksum_of(const struct wanted *wanted, const struct object *object,
                             enum checksum_kind kind)
{
    CLEANUP(summer_free) struct summer summer = {0};
    CLEANUP(file_unmap) struct slice text = {0};
    struct checksums sums = {0};

    if (object->size > SUMMED_MAX || summer_start(&summer, 1U << kind) < 0)
        return request_refuse(wanted, REASON_FILE_TOO_LARGE, "it is an index");
    if (request_map(wanted, object, &text) < 0)
        return -EIO;
    summer_add(&summer, text);
    summer_finish(&summer, &sums);

    const struct checksum_text hex = checksums_hex(&sums, kind);
    return request_serve_text(wanted, slice_of(hex.text), "text/plain");
}

/*
 * Returns 1 if the rules allow the version at its age, 0 if not, or -EAGAIN. A version that cannot
 * be dated counts as allowed.
 */
static int is_ripe(const struct wanted *wanted, const struct coordinates *at,
                   struct package package)
{
    const struct location pom = request_locate(
        wanted, "%.*s/%.*s/%.*s-%.*s.pom", SLICE_ARGS(at->directory), SLICE_ARGS(package.version),
        SLICE_ARGS(path_base(at->directory)), SLICE_ARGS(package.version));
    int status = request_need_date(wanted, &pom, &package);

    if (status < 0)
        return status == -EAGAIN ? status : true;
    return request_permits(wanted, &package);
}

/*
 * Lists the versions that are too young. The metadata lists versions in order of deployment, so the
 * search goes backwards and stops at the first that is old enough.
 */
static int list_unripe(const struct wanted *wanted, const struct coordinates *at,
                       const struct index *index, struct buffer *unripe)
{
    struct item latest[DATES_MAX], item;
    size_t count = 0;
    int ripe = !request_demands(wanted)->needs_age;

    for (struct slice rest = keyed_records(index->mapping); !ripe && catalog_next(&rest, &item);)
        latest[count++ % DATES_MAX] = item;
    for (size_t i = 0; ripe == 0 && i < MIN(count, DATES_MAX); i++) {
        const struct package *package = &latest[(count - 1 - i) % DATES_MAX].package;
        if ((ripe = is_ripe(wanted, at, *package)) == 0)
            buffer_format(unripe, " %.*s ", SLICE_ARGS(package->version));
    }
    return MIN(ripe, 0);
}

/*
 * A group's directory also has a maven-metadata.xml, so the name is not checked against the rules
 * here.
 */
static int need_listing(const struct wanted *wanted, const struct coordinates *at,
                        struct object *view)
{
    static const struct view_format xml = {"maven-xml", XML, maven_render};
    CLEANUP(index_close) struct index index = {&format, .name = slice_of(at->name.text)};
    char storage[DATES_MAX * (PACKAGE_VERSION_MAX + 2)];
    struct buffer unripe = BUFFER_IN(storage);

    index.location = request_locate(wanted, "%.*s/" METADATA, SLICE_ARGS(at->directory));
    index.files = request_locate(wanted, "%.*s/", SLICE_ARGS(at->directory));

    int status = index_open(&index, wanted, FRESH_ENOUGH);
    if (status == 0)
        status = list_unripe(wanted, at, &index, &unripe);
    return status < 0
               ? status
               : request_need_view(wanted, &index, &xml, SLICE(""), buffer_slice(&unripe), view);
}

static int serve_metadata(struct wanted *wanted, int checksum)
{
    const struct slice directory = path_directory(wanted->path);
    const bool is_snapshot = slice_ends_with(directory, "-SNAPSHOT/");
    struct coordinates at;
    struct document document;
    int status = choose_artifact(wanted, directory, is_snapshot, &at);

    if (status < 0)
        return status;

    const struct location location = request_locate(wanted, "%.*s" METADATA, SLICE_ARGS(directory));
    status = is_snapshot ? request_need_document(wanted, &location, NULL, FRESH_ENOUGH, &document)
                         : need_listing(wanted, &at, &document.object);
    if (status < 0)
        return status;
    return checksum >= 0 ? serve_checksum_of(wanted, &document.object, (enum checksum_kind)checksum)
                         : request_serve_object(wanted, &document.object, XML);
}

/* Tries SHA-1 first, because every repository has it. */
static int read_checksum(const struct wanted *wanted, enum freshness freshness,
                         struct checksums *sums)
{
    static const enum checksum_kind kinds[] = {CHECKSUM_SHA1, CHECKSUM_SHA256, CHECKSUM_SHA512,
                                               CHECKSUM_MD5};

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        const struct location location =
            request_locate(wanted, "%.*s.%s", SLICE_ARGS(wanted->path), checksum_name(kinds[i]));
        CLEANUP(file_unmap) struct slice text = {0};
        struct document document;
        int status = request_need_document(wanted, &location, NULL, freshness, &document);
        if (status == -ENOENT)
            continue;
        if (status < 0 || (status = request_map(wanted, &document.object, &text)) < 0)
            return status;
        for (struct slice rest = slice_head(text, CHECKSUM_FILE_MAX), word;
             slice_next_word(&rest, &word);)
            if (checksums_add(sums, kinds[i], word))
                return 0;
        return request_refuse(wanted, REASON_REGISTRY_UNAVAILABLE, "its checksum file holds none");
    }
    return 0;
}

/*
 * Finds what follows ARTIFACT-VERSION in a file name, such as "-sources.jar". A snapshot's file
 * name may have a timestamp in place of "SNAPSHOT".
 */
static bool find_ending(const struct coordinates *at, struct slice file, struct slice *ending)
{
    struct slice version = at->version;
    const bool is_snapshot = slice_strip_suffix(&version, "-SNAPSHOT");
    char start[2 * PACKAGE_NAME_MAX];

    TEXT_FORMAT(start, "%.*s-%.*s", SLICE_ARGS(path_base(at->directory)), SLICE_ARGS(version));
    *ending = file;
    if (!slice_strip_prefix(ending, start))
        return false;
    if (is_snapshot && !slice_strip_prefix(ending, "-SNAPSHOT"))
        for (size_t i = 0; i < 3; i++) {
            *ending = slice_skip(*ending, 1);
            take_digits(ending);
        }
    return slice_starts_with(*ending, ".") || slice_starts_with(*ending, "-");
}

static int serve_file(const struct wanted *wanted, const struct coordinates *at,
                      struct slice ending)
{
    const bool changes = slice_contains(path_base(wanted->path), "-SNAPSHOT");
    struct artifact artifact = {
        request_locate(wanted, "%.*s", SLICE_ARGS(wanted->path)),
        .package = {ECOSYSTEM_MAVEN, slice_is(ending, ".pom") ? PART_DESCRIPTION : PART_CODE,
                    slice_of(at->name.text), .version = at->version},
        .is_dated_by_header = true,
    };
    const bool is_stored = store_find(wanted->store, artifact.place.key) != NULL;
    int status = request_serve_stored(wanted, &artifact.place, true);

    if (status != -ENOENT)
        return status;
    TEXT_COPY(artifact.url, slice_of(location_url(&artifact.place)));
    status = read_checksum(wanted, is_stored ? FRESH_AS_SEEN : FRESH_ENOUGH,
                           &artifact.package.checksums);
    if (status == -EIO && is_stored)
        return request_serve_stored(wanted, &artifact.place, false);
    /*
     * A snapshot with no timestamp in its name is meant to be replaced, so its hash joins its
     * location.
     */
    if (changes && artifact.package.checksums.kinds)
        artifact.place =
            request_locate(wanted, "%.*s/%.40s", SLICE_ARGS(wanted->path),
                           checksums_hex(&artifact.package.checksums,
                                         checksum_strongest(artifact.package.checksums.kinds))
                               .text);
    return status < 0 ? status : request_serve_artifact(wanted, &artifact);
}

static void name_file(const struct wanted *wanted, const struct coordinates *at,
                      struct slice ending)
{
    struct purl purl = purl_for(ECOSYSTEM_MAVEN, slice_of(at->name.text), at->version);
    struct slice classifier = {0}, type = {0};

    slice_cut(ending, '.', &classifier, &type);
    purl_qualify(&purl, "classifier", slice_skip(classifier, 1));
    purl_qualify(&purl, "type", slice_is(type, "jar") ? SLICE("") : type);
    request_name_package(wanted, &purl);
}

static int serve_checksum_file(const struct wanted *wanted)
{
    const struct location location = request_locate(wanted, "%.*s", SLICE_ARGS(wanted->path));
    struct document document;
    int status = request_need_document(wanted, &location, NULL, FRESH_ENOUGH, &document);

    if (status < 0)
        return status;
    if (document.object.size > CHECKSUM_FILE_MAX)
        return request_refuse(wanted, REASON_REGISTRY_UNAVAILABLE, "it is too long for a checksum");
    return request_serve_object(wanted, &document.object, "text/plain");
}

static int serve(struct wanted *wanted)
{
    struct slice file = path_base(wanted->path), ending = {0};
    const int checksum = strip_checksum(&file);
    struct coordinates at;

    if (slice_is(file, METADATA))
        return serve_metadata(wanted, checksum);

    int status = choose_artifact(wanted, path_directory(wanted->path), true, &at);
    if (status == 0 && !find_ending(&at, file, &ending))
        status = request_refuse_path(wanted);
    if (status < 0)
        return status;
    if (checksum < 0)
        name_file(wanted, &at, ending);
    status = request_admit_name(wanted, slice_of(at.name.text));
    if (status < 0)
        return status;
    return checksum < 0 ? serve_file(wanted, &at, ending) : serve_checksum_file(wanted);
}

const struct ecosystem_calls maven_handler = {.serve = serve};
