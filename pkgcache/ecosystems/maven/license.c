#include "pkgcache/ecosystems/maven/license.h"

#include "lib/base/file.h"
#include "pkgcache/ecosystems/maven/pom.h"

/*
 * Clients usually fetch the POM first, so it is stored as a package. If not, it is fetched as a
 * document, under another key because that copy has not been verified.
 */
static int need_pom(const struct request_run *run, const char *path, struct store_object *object)
{
    const struct cache_location location = request_locate(run, "%s", path);
    const struct store_entry *entry = store_find(run->store, location.key);
    struct stored_document document;
    struct cache_location copy;

    if (entry && entry->kind == ENTRY_PACKAGE) {
        *object = entry->object;
        return 0;
    }
    TEXT_FORMAT(copy.key, "%s#pom %s", run->registry->name, location_url(&location));

    const int status = request_need_document(
        run, &copy, NULL, strstr(path, "-SNAPSHOT") ? FRESHNESS_UNEXPIRED : FRESHNESS_PINNED,
        &document);
    *object = document.object;
    return status;
}

int maven_read_pom(const struct request_run *run, const char *path, struct pom_summary *summary)
{
    CLEANUP(file_unmap) struct slice text = {0};
    struct slice license = {0}, parent = {0};
    struct store_object pom, derived;
    int status = need_pom(run, path, &pom);

    if (status == 0)
        status = request_derive(run, "maven-pom", maven_summarise_pom, &pom, SLICE(""), &derived);
    if (status == 0)
        status = request_map(run, &derived, &text);
    slice_cut(text, '\n', &license, &parent);
    TEXT_COPY(summary->license, license);
    TEXT_COPY(summary->parent, slice_trim(parent));
    return status;
}

int maven_find_license(const struct request_run *run, const char *path, struct pom_summary *summary)
{
    int status = maven_read_pom(run, path, summary);

    for (size_t i = 0; i < MAVEN_PARENTS_MAX && !summary->license[0] && summary->parent[0]; i++)
        status = maven_read_pom(run, summary->parent, summary);
    return status == -ENOENT ? 0 : status;
}
