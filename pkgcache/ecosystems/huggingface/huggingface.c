/*
 * The Hugging Face Hub. Every request is first resolved to a commit, whose description gives each
 * file's hash. Files are stored by that hash, so one that a new commit leaves alone is not fetched
 * again.
 */
#include <inttypes.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/package/ecosystems/huggingface/layout.h"
#include "pkgcache/ecosystems/huggingface/revision.h"
#include "pkgcache/ecosystems/huggingface/tree.h"
#include "pkgcache/request/handler.h"

#define JSON_TYPE "application/json"
#define ERROR_HEADER "X-Error-Code" /* decides which exception the client raises */
#define ALIASES_SIZE_MAX (128 * KIB)
#define PATHS_SIZE_MAX MIB

struct hub_revision {
    struct package_index index;
    struct package commit;
    struct buffer aliases;
};

static void close_revision(struct hub_revision *revision)
{
    index_close(&revision->index);
    buffer_free(&revision->aliases);
}

static struct cache_location locate_in_api(const struct request_run *run, struct slice name,
                                           const char *action)
{
    const char *kind = hub_take_kind(&name);
    return request_locate(run, "api/%s/%.*s/%s", kind, SLICE_ARGS(name), action);
}

static void name_file(const struct request_run *run, const struct package *commit,
                      struct slice file)
{
    struct purl purl = purl_for(ECOSYSTEM_HUGGINGFACE, commit->name, commit->version);

    purl.subpath = file;
    request_name_package(run, &purl);
}

static int open_revision(struct hub_revision *revision, const struct request_run *run,
                         struct slice name, struct slice reference)
{
    static const struct index_format format = {
        "huggingface", hub_build_catalog, {.may_compress = true}};
    struct package_index *index = &revision->index;
    const bool is_commit = hub_is_commit(reference);
    struct catalog_item own;

    if (reference.size >= PACKAGE_VERSION_MAX)
        return request_refuse_path(run);
    index->format = &format;
    index->name = name;
    index->location = locate_in_api(run, name, "revision");
    location_append(&index->location, "/", reference);
    location_append(&index->location, "?blobs=", SLICE("true"));

    const int status = is_commit ? index_open_by_digest(index, run, reference)
                                 : index_open(index, run, FRESHNESS_UNEXPIRED);
    if (status == -ENOENT)
        request_add_header(
            run, ERROR_HEADER,
            slice_of(slice_is(reference, "main") ? "RepoNotFound" : "RevisionNotFound"));
    if (status < 0)
        return status;
    if (!catalog_find(index->mapping, SLICE(HUB_COMMIT_KEY), &own) ||
        (is_commit && !slice_equal(own.package.version, reference)))
        return request_refuse(run, REASON_REGISTRY_UNAVAILABLE, "it describes another commit");
    request_link_index(run, index, own.package.version, is_commit ? SLICE("") : reference);
    revision->aliases = BUFFER_UP_TO(ALIASES_SIZE_MAX);
    /* The branch or tag that was asked for counts even if its link could not be stored. */
    if (package_version_is_valid(reference))
        buffer_format(&revision->aliases, "%.*s ", SLICE_ARGS(reference));
    request_list_tags(run, name, own.package.version, &revision->aliases);
    if (revision->aliases.failed)
        return request_refuse(run, REASON_BUSY, NULL);
    revision->commit = own.package;
    revision->commit.aliases = buffer_slice(&revision->aliases);
    revision->commit.is_examined = true; /* only the description states a licence */
    return 0;
}

/* git hashes a blob's size along with its bytes. */
static int add_blob_id(int file, struct checksums *sums)
{
    CLEANUP(multi_hasher_free) struct multi_hasher hasher = {0};
    const off_t size = lseek(file, 0, SEEK_END);
    struct checksums sha1 = {0};
    char piece[64 * KIB];

    if (size < 0 || multi_hasher_start(&hasher, CHECKSUM_BIT(SHA1)) < 0)
        return -EIO;
    TEXT_FORMAT(piece, "blob %" PRIu64, (uint64_t)size);
    multi_hasher_add(&hasher, (struct slice){piece, strlen(piece) + 1});
    for (off_t offset = 0; offset < size;) {
        const ssize_t got = pread(file, piece, sizeof(piece), offset);
        if (got <= 0)
            return -EIO;
        multi_hasher_add(&hasher, (struct slice){piece, (size_t)got});
        offset += got;
    }
    multi_hasher_finish(&hasher, &sha1);
    checksums_set(sums, CHECKSUM_GIT, checksums_get(&sha1, CHECKSUM_SHA1));
    return 0;
}

static int serve_item(const struct request_run *run, const struct hub_revision *revision,
                      const struct catalog_item *item)
{
    const struct package *commit = &revision->commit;
    const enum checksum_kind kind = checksum_strongest(item->package.checksums.kinds);
    const struct checksum_text hash = checksums_hex(&item->package.checksums, kind);
    struct package_artifact artifact = {
        request_locate(run, "%.*s/blobs/%s", SLICE_ARGS(commit->name), hash.text),
        .package = *commit, .add_digest = kind == CHECKSUM_GIT ? add_blob_id : NULL,
        .is_large = true};
    const struct cache_location folder = request_locate(
        run, "%.*s/resolve/%.*s", SLICE_ARGS(commit->name), SLICE_ARGS(commit->version));
    const struct cache_location source =
        request_locate_below(run, location_url(&folder), item->key);

    TEXT_COPY(artifact.url, slice_of(location_url(&source)));
    artifact.package.size = item->package.size;
    artifact.package.checksums = item->package.checksums;
    name_file(run, commit, item->key);
    request_set_etag(run, slice_of(hash.text));
    return request_serve_artifact(run, &artifact);
}

static int refuse_missing_entry(const struct request_run *run)
{
    request_add_header(run, ERROR_HEADER, SLICE("EntryNotFound"));
    return request_refuse(run, REASON_NOT_IN_REGISTRY, NULL);
}

static int serve_file(const struct request_run *run, const struct hub_revision *revision,
                      struct slice path)
{
    struct catalog_item item;

    request_add_header(run, "X-Repo-Commit", revision->commit.version);
    if (!catalog_find(revision->index.mapping, path, &item) || item.extra.size == 0)
        return refuse_missing_entry(run);
    return serve_item(run, revision, &item);
}

static int serve_tree(const struct request_run *run, const struct hub_revision *revision,
                      struct slice folder)
{
    struct slice query = run->query;
    struct store_object listing;
    struct catalog_item item;
    char value[8];

    if (folder.size > 0 && !catalog_find(revision->index.mapping, folder, &item))
        return refuse_missing_entry(run);

    const bool is_recursive = query_next_value(&query, "recursive", value, sizeof(value)) &&
                              slice_is_among(slice_of(value), "true True 1");
    const int status = request_derive(run, is_recursive ? "hub-tree" : "hub-folder",
                                      is_recursive ? hub_list_recursively : hub_list_folder,
                                      &revision->index.catalog, folder, &listing);
    return status < 0 ? status : request_serve_object(run, &listing, JSON_TYPE);
}

/* The body is a form. As on the Hub, a path that does not exist is left out of the answer. */
static int serve_paths_info(const struct request_run *run, const struct hub_revision *revision)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(PATHS_SIZE_MAX);
    char path[PACKAGE_PATH_MAX];
    struct catalog_item item;

    if (run->body.size > PATHS_SIZE_MAX || slice_starts_with(slice_trim(run->body), "{"))
        return request_refuse(run, REASON_BAD_REQUEST, "the body must be a form of at most 1 MiB");
    buffer_add_text(&text, "[");
    for (struct slice rest = run->body; query_next_value(&rest, "paths", path, sizeof(path));) {
        if (strcmp(path, HUB_COMMIT_KEY) == 0 ||
            !catalog_find(revision->index.mapping, slice_of(path), &item))
            continue;
        buffer_add_text(&text, buffer_size(&text) > 1 ? "," : "");
        hub_describe_item(&item, &text);
    }
    buffer_add_text(&text, "]");
    return text.failed ? request_refuse(run, REASON_BAD_REQUEST, "it asks about too many paths")
                       : request_serve_text(run, buffer_slice(&text), JSON_TYPE);
}

static int serve_from_revision(const struct request_run *run, const struct hub_path *path)
{
    CLEANUP(close_revision) struct hub_revision revision = {0};
    int status = open_revision(&revision, run, slice_of(path->name.text), path->revision);

    if (status < 0)
        return status;
    name_file(run, &revision.commit, path->resource == HUB_FILE ? path->file : SLICE(""));
    if ((status = request_admit(run, &revision.commit)) < 0)
        return status;
    if (path->resource == HUB_FILE)
        return serve_file(run, &revision, path->file);
    if (path->resource == HUB_TREE)
        return serve_tree(run, &revision, path->file);
    if (path->resource == HUB_PATHS_INFO)
        return serve_paths_info(run, &revision);
    return request_serve_object(run, &revision.index.document.object, JSON_TYPE);
}

static int serve_search(const struct request_run *run)
{
    struct slice query = run->query;
    char text[PACKAGE_PATH_MAX];
    const bool has_text = query_next_value(&query, "search", text, sizeof(text));

    return request_serve_search(run, request_locate_below(run, run->root->url, run->path),
                                has_text ? "search author filter sort limit"
                                         : "author filter sort limit");
}

static int serve(struct request_run *run)
{
    struct hub_path path;

    if (!hub_parse_path(run->path, &path))
        return request_refuse(run, REASON_NOT_IN_REGISTRY,
                              "only the downloads of huggingface_hub are served, and not git's");
    if (path.resource == HUB_SEARCH)
        return serve_search(run);

    const struct slice name = slice_of(path.name.text);
    int status = request_choose_registry(run, name);
    if (status == 0)
        status = request_admit_name(run, name);
    if (status < 0)
        return status;
    if (path.resource != HUB_REFS)
        return serve_from_revision(run, &path);

    const struct cache_location refs = locate_in_api(run, name, "refs");
    return request_serve_document(run, &refs, FRESHNESS_UNEXPIRED, JSON_TYPE);
}

static int warm(struct request_run *run, const struct lockfile_pin *pin)
{
    CLEANUP(close_revision) struct hub_revision revision = {0};
    struct catalog_item item;
    int status = open_revision(&revision, run, pin->name, pin->version);

    for (struct slice rest = keyed_records(revision.index.mapping);
         status == 0 && catalog_next(&rest, &item);)
        if (item.extra.size > 0)
            status = serve_item(run, &revision, &item);
    return status;
}

const struct ecosystem_handler huggingface_handler = {.serve = serve, .warm = warm};
