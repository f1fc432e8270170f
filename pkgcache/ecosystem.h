/*
 * All that one kind of registry has to supply, and what it may ask for.
 *
 * Its functions are written as if nothing ever had to wait. Each call below gives its result at
 * once, or returns -EAGAIN, which they pass up. When the wait is over they run again from the top,
 * and this time get further. So an ecosystem keeps no state and has no callbacks. Any other failure
 * has been described in the request, and refuses it if it is passed up. -ENOENT means that the
 * registry has no such thing.
 */
#pragma once

#include "lib/package/lockfile.h"
#include "lib/package/purl.h"
#include "pkgcache/index/view.h"
#include "pkgcache/job.h"

struct request;

/* What a guest has asked for. */
struct wanted {
    struct request *request;
    struct store *store;
    const struct registry *registry; /* that supplies it */
    const struct registry_root *root;
    struct slice path; /* below the root, decoded, and checked by package_path_is_valid() */
    bool is_directory; /* it had a final slash */
    bool wants_json, hides_refusals; /* see struct package_ask_message */
    const char *base;                /* the URL by which the guest knows the root */
};

struct ecosystem_calls {
    /* Ends with one of the request_serve functions, or with a failure. */
    int (*advance)(struct wanted *wanted);
    /* Gets all that a client will ask for to install the pin. NULL where there are no lockfiles. */
    int (*warm)(struct wanted *wanted, const struct pin *pin);
};

extern const struct ecosystem_calls apt_ecosystem, pypi_ecosystem, npm_ecosystem, cargo_ecosystem,
    go_ecosystem, conda_ecosystem, maven_ecosystem;

/* request.c */

MUST_CHECK int request_refuse(const struct wanted *wanted, enum reason reason, const char *detail);
/* For a path that is none of the protocol's. */
MUST_CHECK int request_refuse_path(const struct wanted *wanted);

/* Turns to the registry that claims the name, if another does. Fails for what is not a name. */
MUST_CHECK int request_choose_registry(struct wanted *wanted, struct slice name);

const struct package_demands *request_demands(const struct wanted *wanted);

/* These serve what is no package, and so has no record of its own. */
MUST_CHECK int request_serve_object(const struct wanted *wanted, const struct object *object,
                                    const char *type);
MUST_CHECK int request_serve_text(const struct wanted *wanted, struct slice text, const char *type);

/* needs.c */

/* A key in the store: the registry's name, a space, and a URL. */
struct location {
    char key[KEY_MAX];
};

/* `path` is escaped, and put after the root's URL. */
struct location request_locate(const struct wanted *wanted, const char *path, ...)
    PRINTF_LIKE(2, 3);
struct location request_locate_below(const struct wanted *wanted, const char *url,
                                     struct slice path);

static inline const char *location_url(const struct location *location)
{
    return strchr(location->key, ' ') + 1;
}

/* Wherever upstream is asked, the stored version serves if it is down or slow. */
enum freshness {
    FRESH_AT_HAND, /* as the next, but fails with -ENOENT rather than fetch */
    FRESH_AS_SEEN, /* the version that this sandbox has, else the stored one, else fetched */
    FRESH_ENOUGH,  /* upstream is asked once the stored one's lifetime has passed */
    FRESH_NOW,     /* it is always asked, and the sandbox then has that version */
};

struct document {
    struct object object;
    struct document_facts facts;
    uint64_t stored_us;
};

/* A file that changes under its URL. `manner` may be NULL. */
MUST_CHECK int request_need_document(const struct wanted *wanted, const struct location *location,
                                     const struct manner *manner, enum freshness freshness,
                                     struct document *document);
MUST_CHECK int request_serve_document(const struct wanted *wanted, const struct location *location,
                                      enum freshness freshness, const char *type);
/* Dates a package by the Last-Modified of its file, without downloading that. */
MUST_CHECK int request_need_date(const struct wanted *wanted, const struct location *location,
                                 struct package *package);

/* An index whose digest a document gave. */
MUST_CHECK int request_need_object(const struct wanted *wanted, const struct location *location,
                                   const struct object *object);
MUST_CHECK int request_serve_index(const struct wanted *wanted, const struct location *location,
                                   const struct object *object);
/* Release it with file_unmap(). */
MUST_CHECK int request_map(const struct wanted *wanted, const struct object *object,
                           struct slice *mapping);

struct index_format {
    const char *name;
    deriver *catalogue;
    struct manner manner;
};

/*
 * The catalog of a stored index, which is for the package `name`, or for any if that is empty.
 * `place` is the same for every version of the index.
 */
MUST_CHECK int request_need_catalog(const struct wanted *wanted, const struct index_format *format,
                                    const struct object *index, const struct location *place,
                                    struct slice name, struct object *catalog);
bool request_has_catalog(const struct wanted *wanted, const struct index_format *format,
                         const struct object *index);

struct index {
    const struct index_format *format;
    struct slice name;
    struct location location, alternative; /* the second, if any, is for when the first is absent */
    struct location files;                 /* with an item's key after it, that file's key */

    /* Set by index_open(). */
    struct document document;
    struct object catalog;
    struct slice mapping; /* of the catalog */
};

/* Both of the above, and the mapping. It may be opened again. */
MUST_CHECK int index_open(struct index *index, const struct wanted *wanted,
                          enum freshness freshness);
void index_close(struct index *index);

/* views.c */

struct view_format {
    const char *name, *type;
    renderer *render;
};

/* For an open index. `detail` is the renderer's, and `withheld` is as in struct view. */
MUST_CHECK int request_need_view(const struct wanted *wanted, const struct index *index,
                                 const struct view_format *format, struct slice detail,
                                 struct slice withheld, struct object *view);
/* Opens the index, and serves a view of all of it. */
MUST_CHECK int request_serve_view(const struct wanted *wanted, struct index *index,
                                  const struct view_format *format);

/* artifact.c */

/* Asks the rules about a package with no file. With no version it asks about any. */
MUST_CHECK int request_admit(const struct wanted *wanted, const struct package *package);
MUST_CHECK int request_admit_name(const struct wanted *wanted, struct slice name);
/* The same with no refusal. Returns 1 or 0, or waits. */
MUST_CHECK int request_permits(const struct wanted *wanted, const struct package *package);

/* Makes it a request for a package, which is recorded whatever comes of it. */
void request_name_package(const struct wanted *wanted, const struct purl *purl);
void request_name_version(const struct wanted *wanted, struct slice name, struct slice version);

struct artifact {
    struct location place; /* for good: whatever is there must never change */
    char url[2 * URL_MAX];
    struct package package;
    struct checksums sidecar_checksums;
    unsigned more_kinds; /* of checksum, that lockfiles may pin */
    measurer *measure;
    bool is_dated_by_header; /* Last-Modified says when it was published */
};

/* Judges it, and serves it from the store or as it arrives. The package must have been named. */
MUST_CHECK int request_serve_artifact(const struct wanted *wanted, struct artifact *artifact);

/*
 * The same from what the store knows of it, and fails with -ENOENT if that is nothing. With
 * `if_confirmed`, also if any index has changed since one last vouched for it.
 */
MUST_CHECK int request_serve_stored(const struct wanted *wanted, const struct location *place,
                                    bool if_confirmed);

/* Sets the artifact's `url`, and whatever else the item's `package` does not say. */
typedef int artifact_completer(const struct wanted *wanted, const struct index *index,
                               const struct item *item, struct artifact *artifact);

/* All of that for the item `key` of an index. `suffix` follows the key in the artifact's place. */
MUST_CHECK int request_serve_listed(const struct wanted *wanted, struct index *index,
                                    struct slice key, const char *suffix,
                                    artifact_completer *complete);

static inline struct slice path_base(struct slice path)
{
    slice_cut_last(path, '/', NULL, &path);
    return path;
}

/* With its final slash. */
static inline struct slice path_directory(struct slice path)
{
    return slice_head(path, path.size - path_base(path).size);
}
