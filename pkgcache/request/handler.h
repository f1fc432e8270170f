/*
 * The interface between the cache and an ecosystem's handler: the functions that a handler
 * supplies, and the functions that it may call.
 *
 * A handler is written as if nothing ever had to wait. Each call below either gives its result at
 * once or returns -EAGAIN, which the handler passes up. When the wait is over, the cache runs the
 * handler again from the top, and the handler gets further. So a handler keeps no state and has no
 * callbacks.
 *
 * Any other failure has already been described in the request's error, and refuses the request if
 * the handler passes it up. -ENOENT means that the registry has no such file.
 */
#pragma once

#include "lib/package/client/lockfile.h"
#include "lib/package/purl.h"
#include "pkgcache/fetch/job.h"
#include "pkgcache/index/contents.h"
#include "pkgcache/index/view.h"

struct cache_request;

/* One run of a handler: the parsed request, and the registry that it is for. */
struct request_run {
    struct cache_request *request;
    struct cache_store *store;
    const struct registry *registry; /* the registry that supplies the file */
    const struct registry_root *root;
    struct slice path; /* relative to the root, decoded, and valid by package_path_is_valid_in() */
    bool is_directory; /* the path ended in a slash */
    bool is_head, wants_json, hides_refusals; /* see struct package_request_message */
    struct slice query, body; /* the guest's, which must not be sent on as they are */
    const char *base;         /* the URL under which the guest knows the root */
};

/* Each ecosystem defines one of these as NAME_handler; see lib/package/ecosystem_list.h. */
struct ecosystem_handler {
    /* Answers a guest. Ends by calling a request_serve_*() function, or with a failure. */
    int (*serve)(struct request_run *run);
    /* Fetches all that a client needs to install the pin. NULL if there are no lockfiles. */
    int (*warm)(struct request_run *run, const struct lockfile_pin *pin);
    /* Reads a file's licence and install scripts. NULL if the handler itself finds them out. */
    contents_function *examine;
};

/* Refusing and answering (request.c) */

/* Sets the request's error, and returns the code to pass up. `detail` may be NULL. */
MUST_CHECK int request_refuse(const struct request_run *run, enum reason reason,
                              const char *detail);
/* Refuses a path that the ecosystem's protocol does not have. */
MUST_CHECK int request_refuse_path(const struct request_run *run);

/*
 * Switches the run to the registry that claims this package name, if another registry does. Refuses
 * the request if the name is invalid, or if the sandbox may not use that registry.
 */
MUST_CHECK int request_choose_registry(struct request_run *run, struct slice name);

const struct package_limits *request_limits(const struct request_run *run);

/* These two serve content that is not a package, and so gets no package record. */
MUST_CHECK int request_serve_object(const struct request_run *run,
                                    const struct store_object *object, const char *type);
MUST_CHECK int request_serve_text(const struct request_run *run, struct slice text,
                                  const char *type);

/* Adds a header to the answer, whether that is a file or a refusal. */
void request_add_header(const struct request_run *run, const char *name, struct slice value);
/* Replaces the usual ETag. With an empty one, the answer has none and Range is ignored. */
void request_set_etag(const struct request_run *run, struct slice etag);

/* Takes the next value of the parameter `name` off a query or a form, and decodes it. */
bool query_next_value(struct slice *rest, const char *name, char *value, size_t size);

/* Documents and indexes (documents.c) */

/* A key in the store: the registry's name, a space, and a URL. */
struct cache_location {
    char key[KEY_MAX];
};

/* Escapes the path and appends it to the root's URL, or for the second function to `url`. */
struct cache_location request_locate(const struct request_run *run, const char *path, ...)
    PRINTF_LIKE(2, 3);
struct cache_location request_locate_below(const struct request_run *run, const char *url,
                                           struct slice path);

/* Appends `text` to the URL as it is, and then `value` with all its reserved characters escaped. */
void location_append(struct cache_location *location, const char *text, struct slice value);

static inline const char *location_url(const struct cache_location *location)
{
    return strchr(location->key, ' ') + 1;
}

/*
 * How current a document must be. If the registry is down or slow, the stored version is used at
 * every level.
 */
enum document_freshness {
    FRESHNESS_STORED_ONLY, /* as the next, but fail with -ENOENT instead of fetching */
    FRESHNESS_PINNED, /* the version that this sandbox was given, else the stored one, else fetch */
    FRESHNESS_UNEXPIRED,  /* ask the registry once the stored version has expired */
    FRESHNESS_REVALIDATE, /* always ask the registry; serving the document pins that version */
};

struct stored_document {
    struct store_object object;
    struct document_metadata metadata;
    uint64_t stored_us;
};

/* Gets a document: a file whose contents may change under its URL. `options` may be NULL. */
MUST_CHECK int request_need_document(const struct request_run *run,
                                     const struct cache_location *location,
                                     const struct fetch_options *options,
                                     enum document_freshness freshness,
                                     struct stored_document *document);
MUST_CHECK int request_serve_document(const struct request_run *run,
                                      const struct cache_location *location,
                                      enum document_freshness freshness, const char *type);
/* Gets a small document, and parses it as JSON. The caller owns `*root`. */
MUST_CHECK int request_need_json(const struct request_run *run,
                                 const struct cache_location *location,
                                 enum document_freshness freshness, json_t **root);
/* Sets a package's dates from its file's Last-Modified, with a HEAD request. */
MUST_CHECK int request_need_date(const struct request_run *run,
                                 const struct cache_location *location, struct package *package);

/* These two get or serve an index whose SHA-256 is known from a document. */
MUST_CHECK int request_need_object(const struct request_run *run,
                                   const struct cache_location *location,
                                   const struct store_object *object);
MUST_CHECK int request_serve_index(const struct request_run *run,
                                   const struct cache_location *location,
                                   const struct store_object *object);
/* Maps a stored file into memory. Release the mapping with file_unmap(). */
MUST_CHECK int request_map(const struct request_run *run, const struct store_object *object,
                           struct slice *mapping);

struct index_format {
    const char *name;
    transform_function *build_catalog;
    struct fetch_options options;
};

/*
 * Gets the catalog of a stored index. The index describes the package `name`, or many packages if
 * `name` is empty. `index_location` must be the same for every version of the index.
 */
MUST_CHECK int request_need_catalog(const struct request_run *run,
                                    const struct index_format *format,
                                    const struct store_object *index,
                                    const struct cache_location *index_location, struct slice name,
                                    struct store_object *catalog);
bool request_has_catalog(const struct request_run *run, const struct index_format *format,
                         const struct store_object *index);

struct package_index {
    const struct index_format *format;
    struct slice name;
    /* `alternative` is optional, and is tried if the registry has nothing at `location`. */
    struct cache_location location, alternative;
    /* This prefix and an item's key give the location of that item's file. */
    struct cache_location files;

    /* Set by index_open(). */
    struct stored_document document;
    struct store_object catalog;
    struct slice mapping; /* of the catalog */
};

/* Gets the index's document and catalog, and maps the catalog. An open index may be reopened. */
MUST_CHECK int index_open(struct package_index *index, const struct request_run *run,
                          enum document_freshness freshness);
void index_close(struct package_index *index);

/* Searches (search.c) */

/*
 * Serves the results of a search at `location`, to which the guest's values of `parameters` are
 * added. The first of those is the text. This is the only text of a guest's that goes upstream, so
 * it is recorded, and refused under `only` and `lockfiles`.
 */
MUST_CHECK int request_serve_search(const struct request_run *run, struct cache_location location,
                                    const char *parameters);
/* As request_serve_search(), but only completes `location`, for results that must be filtered. */
MUST_CHECK int request_admit_search(const struct request_run *run, struct cache_location *location,
                                    const char *parameters);

/* Files made from other files (derived.c) */

/*
 * Gets what a transform makes of a stored file, with `detail` as the transform's `name`. `kind`
 * identifies the function in the result's key.
 */
MUST_CHECK int request_derive(const struct request_run *run, const char *kind,
                              transform_function *function, const struct store_object *source,
                              struct slice detail, struct store_object *result);
/*
 * Serves what a transform makes of the request's body and the ecosystem's advisories. Refuses the
 * request if those are missing or stale.
 */
MUST_CHECK int request_serve_audit(const struct request_run *run, const char *kind,
                                   transform_function *function);

/*
 * Links (links.c) are what the cache remembers of how a package's digests and tags refer to each
 * other. Each lasts as long as the stored index that it was made from.
 */

struct cache_link {
    struct slice name; /* the package's; empty if the link is what tells it */
    struct slice from; /* a digest, or a path */
    const char *kind;
    struct slice to;
};

void request_add_link(const struct request_run *run, const struct cache_link *link,
                      const struct store_object *index);
bool request_find_link(const struct request_run *run, const struct cache_link *link,
                       struct store_object *index);
/* Appends the `to` of each link that is like this one otherwise, with a space after it. */
void request_list_links(const struct request_run *run, const struct cache_link *link,
                        struct buffer *words);

/*
 * As index_open(), for an index that is named by a digest. One that was fetched under a tag is
 * found again, if request_link_index() was called for it.
 */
MUST_CHECK int index_open_by_digest(struct package_index *index, const struct request_run *run,
                                    struct slice digest);
/* Links an open index to its digest and, unless `tag` is empty, the digest to the tag. */
void request_link_index(const struct request_run *run, const struct package_index *index,
                        struct slice digest, struct slice tag);
void request_list_tags(const struct request_run *run, struct slice name, struct slice digest,
                       struct buffer *words);

/* Indexes filtered by the policy (views.c) */

struct view_format {
    const char *name, *type;
    view_renderer *render;
};

/* Gets a view of an open index. struct index_view describes `detail` and `withheld`. */
MUST_CHECK int request_need_view(const struct request_run *run, const struct package_index *index,
                                 const struct view_format *format, struct slice detail,
                                 struct slice withheld, struct store_object *view);
/* Opens the index, and serves a view of the whole of it. */
MUST_CHECK int request_serve_view(const struct request_run *run, struct package_index *index,
                                  const struct view_format *format);

/* Sets the dates of a version whose index gives none. */
typedef int version_dater(const struct request_run *run, const void *context,
                          struct package *package);

/*
 * As request_need_view(), for an open index that lists versions in order, but without dates. Under
 * min_age, the last versions are dated one by one, back to the first that is old enough.
 */
MUST_CHECK int request_need_dated_view(const struct request_run *run,
                                       const struct package_index *index,
                                       const struct view_format *format, version_dater *date,
                                       const void *context, struct store_object *view);

/* Package files (artifact.c) */

/*
 * Evaluates the package rules, and refuses the request on a denial. For a package with no version,
 * the request is refused only if no version could pass.
 */
MUST_CHECK int request_admit(const struct request_run *run, const struct package *package);
MUST_CHECK int request_admit_name(const struct request_run *run, struct slice name);
/* Evaluates the rules without refusing the request. Returns 1 for allow, 0 for deny, or -EAGAIN. */
MUST_CHECK int request_permits(const struct request_run *run, const struct package *package);

/* Marks the request as one for this package, so that any outcome gets a package record. */
void request_name_package(const struct request_run *run, const struct purl *purl);
void request_name_version(const struct request_run *run, struct slice name, struct slice version);

struct package_artifact {
    struct cache_location location; /* the contents under this location must never change */
    char url[2 * URL_MAX];
    struct package package;
    struct checksums sidecar_checksums;
    unsigned more_kinds; /* further checksums to compute, because lockfiles may pin them */
    digest_function *add_digest;
    bool is_dated_by_header; /* Last-Modified gives the time of publication */
    bool is_large;           /* so HEAD is answered from the package's size, with no download */
};

/*
 * Applies the rules, and serves the file from the store or while it downloads. The handler must
 * have named the package first.
 */
MUST_CHECK int request_serve_artifact(const struct request_run *run,
                                      struct package_artifact *artifact);

/* Serves a file that no index lists. It is dated by its header, and trusted on first use. */
MUST_CHECK int request_serve_unlisted(const struct request_run *run,
                                      const struct cache_location *location, const char *url,
                                      const struct package *package);

/* Applies the rules, and serves a stored document that is itself the package, or a part of it. */
MUST_CHECK int request_serve_as_package(const struct request_run *run,
                                        const struct package *package,
                                        const struct store_object *object, const char *type);

/*
 * Serves a stored file using only the store's metadata, or fails with -ENOENT if there is none.
 * With `if_confirmed`, also fails with -ENOENT if any document has changed since an index last
 * listed the file.
 */
MUST_CHECK int request_serve_stored(const struct request_run *run,
                                    const struct cache_location *location, bool if_confirmed);

/* Sets the artifact's `url`, and any other member that the item's `package` does not give. */
typedef int artifact_completer(const struct request_run *run, const struct package_index *index,
                               const struct catalog_item *item, struct package_artifact *artifact);

/*
 * Looks up the item `key` in an index and serves its file. The artifact's location is the index's
 * `files`, then `key`, then `suffix`.
 */
MUST_CHECK int request_serve_listed(const struct request_run *run, struct package_index *index,
                                    struct slice key, const char *suffix,
                                    artifact_completer *complete);

static inline struct slice path_base(struct slice path)
{
    slice_cut_last(path, '/', NULL, &path);
    return path;
}

/* The result includes the final slash. */
static inline struct slice path_directory(struct slice path)
{
    return slice_head(path, path.size - path_base(path).size);
}
