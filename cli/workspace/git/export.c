#include "cli/workspace/git/export.h"

#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "cli/render/output.h"
#include "cli/workspace/git/filter.h"
#include "cli/workspace/git/rewrite.h"
#include "cli/workspace/git/settings.h"
#include "lib/base/file.h"
#include "lib/files/git_path.h"

enum {
    NEXT_SECOND_POLL_US = 20000,
    NEXT_SECOND_POLLS_MAX = 60,
};

struct git_export {
    const struct git_repository *repository;
    char directory[64]; /* in the state directory */
    struct git_checkout guest;
    json_t *refs;
    bool has_filtered_files;
};

bool export_takes_ref(const char *name)
{
    return slice_starts_with(slice_of(name), REFS_HEADS) ||
           slice_starts_with(slice_of(name), REFS_TAGS) ||
           slice_starts_with(slice_of(name), REFS_REMOTES) ||
           slice_starts_with(slice_of(name), "refs/notes/");
}

static struct path_buffer export_path(const struct git_export *export, const char *name)
{
    return path_join(export->directory, slice_of(name));
}

static int write_file(const struct git_export *export, const char *name, struct slice text,
                      struct error *error)
{
    return folder_write(export->repository->folder, export_path(export, name).text, text, error);
}

static int copy_if_exists(const struct git_export *export, const char *directory, const char *name,
                          struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(PATH_LIST_MAX);

    return file_read(AT_FDCWD, path_join(directory, slice_of(name)).text, &text) < 0
               ? 0
               : write_file(export, name, buffer_slice(&text), error);
}

/*
 * Branches are written as loose refs, to replace any loose refs that a snapshot left in the guest.
 */
static int write_refs(const struct git_export *export, struct error *error)
{
    CLEANUP(buffer_free) struct buffer packed = BUFFER_UP_TO(PATH_LIST_MAX);
    const struct git_checkout *guest = &export->guest;
    const char *name;
    json_t *oid;
    char line[REF_NAME_MAX + 8];

    json_object_foreach(export->refs, name, oid) {
        TEXT_FORMAT(line, "%s\n", json_string_value(oid));
        if (!slice_starts_with(slice_of(name), REFS_HEADS))
            buffer_format(&packed, "%s %s\n", json_string_value(oid), name);
        else if (write_file(export, name, slice_of(line), error) < 0)
            return -EIO;
    }
    TEXT_FORMAT(line, guest->branch[0] ? "ref: %s\n" : "%s\n",
                guest->branch[0] ? guest->branch : guest->commit.text);
    if (write_file(export, "packed-refs", buffer_slice(&packed), error) < 0)
        return -EIO;
    return write_file(export, "HEAD", slice_of(line), error);
}

/*
 * The config makes git sync its commits, so that the repository survives a crash of the guest. A
 * guest has no filters, so its git must detect changes to filtered files by size and time alone.
 */
static int write_config(const struct git_export *export, json_t *record, struct error *error)
{
    const struct git_repository *repository = export->repository;
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(MIB);
    const struct path_buffer format = repository_format_config(repository->object_format);

    buffer_format(&text,
                  "[core]\n\trepositoryformatversion = %d\n\tfsync = all\n\tfsyncMethod = batch\n",
                  format.text[0] || repository_is_partial(repository));
    if (export->has_filtered_files)
        buffer_add_text(&text, "\tcheckStat = minimal\n\ttrustctime = false\n");
    buffer_add_text(&text, format.text);
    settings_write_for_guest(buffer_slice(&repository->settings), repository->prefix[0], &text);
    if (text.failed)
        return FAIL(error, -EFBIG, "the config of %s is too large", repository->host.directory);
    map_put(record, SLICE("config"), json_bytes(buffer_slice(&text)));
    return write_file(export, "config", buffer_slice(&text), error);
}

/*
 * git rereads a file whose time equals the index's, and without the filter would see it as changed.
 * So wait for the next second, and rewrite the index.
 */
static int make_index_newer(const struct git_export *export, struct error *error)
{
    const struct host_folder *folder = export->repository->folder;
    const struct path_buffer index = folder_locate(folder, export_path(export, "index").text);
    struct git_call refresh = GIT("-c", "core.splitIndex=false", "update-index", "-q", "--unmerged",
                                  "--refresh", "--force-write-index");
    struct stat info = {0};

    stat(index.text, &info);
    for (unsigned polls = 0; info.st_mtime >= time(NULL) && polls < NEXT_SECOND_POLLS_MAX; polls++)
        usleep(NEXT_SECOND_POLL_US);
    refresh.index = index.text;
    refresh.tolerated_status = 1;
    return MIN(git_run(&export->repository->host_with_store, refresh, NULL, error), 0);
}

static int copy_shared_indexes(const struct git_export *export, struct error *error)
{
    const char *from = export->repository->git_directory;
    CLEANUP(fd_close) int directory = directory_open(AT_FDCWD, from);
    CLEANUP(listing_free) struct directory_listing names = {0};

    ignore_result(directory_list(directory, "", &names));
    for (size_t i = 0; i < names.count; i++)
        if (slice_starts_with(slice_of(names.names[i]), "sharedindex.") &&
            copy_if_exists(export, from, names.names[i], error) < 0)
            return -EIO;
    return 0;
}

static int copy_full_repository(struct git_export *export, const struct git_state *host,
                                struct error *error)
{
    static const char *const per_work_tree[] = {"MERGE_HEAD", "MERGE_MSG", "MERGE_MODE",
                                                "info/sparse-checkout"};
    static const char *const common[] = {"shallow", "info/exclude"};
    const struct git_repository *repository = export->repository;
    const char *name;
    json_t *oid;

    export->guest = host->checkout;
    if (strcmp(export->guest.operation, "merge") != 0)
        export->guest.operation[0] = '\0';
    json_object_foreach(host->refs, name, oid)
        if (export_takes_ref(name))
            map_put(export->refs, slice_of(name), json_incref(oid));
    for (size_t i = 0; i < ARRAY_SIZE(per_work_tree); i++)
        if (copy_if_exists(export, repository->git_directory, per_work_tree[i], error) < 0)
            return -EIO;
    for (size_t i = 0; i < ARRAY_SIZE(common); i++)
        if (copy_if_exists(export, repository->common_directory, common[i], error) < 0)
            return -EIO;
    if (repository_copy_index(repository, export_path(export, "index").text, NULL, error) < 0)
        return -EIO;
    return export->has_filtered_files ? make_index_newer(export, error)
                                      : copy_shared_indexes(export, error);
}

/*
 * For a folder below the top of a repository. The guest gets no files or history from outside it.
 */
static int extract_subfolder(struct git_export *export, const struct git_state *host, json_t *map,
                             struct error *error)
{
    const struct git_repository *repository = export->repository;
    const struct path_buffer index =
        folder_locate(repository->folder, export_path(export, "index").text);
    struct git_checkout *guest = &export->guest;

    TEXT_COPY(guest->branch, slice_of(host->checkout.branch));
    if (rewrite_for_guest(repository, &(struct git_oid){""}, &host->checkout.commit, map,
                          &guest->commit, error) < 0 ||
        rewrite_tree_for_guest(repository, &host->checkout.index, &guest->index, error) < 0)
        return -EIO;
    if (guest->branch[0])
        map_put_text(export->refs, guest->branch, guest->commit.text);

    struct git_call call = GIT("read-tree", guest->index.text);
    call.index = index.text;
    return git_run(&repository->store, call, NULL, error);
}

int export_pack(const struct git_repository *repository, struct slice revisions,
                const char *directory, struct error *error)
{
    const struct path_buffer packs = path_join(directory, SLICE("objects/pack"));
    CLEANUP(fd_close) int made = folder_make_directory(repository->folder, packs.text, error);
    const struct path_buffer base =
        folder_locate(repository->folder, path_join(packs.text, SLICE("pack")).text);

    return made < 0 ? made
                    : git_run(&repository->store,
                              GIT_WITH_INPUT(revisions, "pack-objects", "--quiet", "--revs",
                                             "--non-empty", "--delta-base-offset",
                                             "--missing=allow-any", base.text),
                              NULL, error);
}

/*
 * Used when the object directory cannot be sent as it is: it has alternates, or holds history that
 * the guest must not see.
 */
static int pack_reachable(const struct git_export *export, struct error *error)
{
    CLEANUP(buffer_free) struct buffer revisions = BUFFER_UP_TO(PATH_LIST_MAX);
    const char *name;
    json_t *oid;

    json_object_foreach(export->refs, name, oid)
        buffer_format(&revisions, "%s\n", json_string_value(oid));
    if (export->guest.commit.text[0])
        buffer_format(&revisions, "%s\n", export->guest.commit.text);
    buffer_format(&revisions, "%s\n", export->guest.index.text);
    if (export->guest.operation[0])
        ignore_result(file_read(export->repository->folder->state,
                                export_path(export, "MERGE_HEAD").text, &revisions));
    return export_pack(export->repository, buffer_slice(&revisions), export->directory, error);
}

void export_add_tree(json_t *trees, const char *source, const char *destination)
{
    json_array_append_new(
        trees, json_pack("[oo]", json_bytes(slice_of(source)), json_bytes(slice_of(destination))));
}

static int add_trees(const struct git_export *export, json_t *trees, struct error *error)
{
    const struct git_repository *repository = export->repository;
    const struct path_buffer destination = path_join(repository->path, SLICE(".git"));
    const bool has_alternates =
        access(path_join(repository->objects, SLICE("info/alternates")).text, F_OK) == 0;

    export_add_tree(trees, folder_locate(repository->folder, export->directory).text,
                    destination.text);
    if (repository->prefix[0] || has_alternates)
        return pack_reachable(export, error);
    export_add_tree(trees, repository->objects, path_join(destination.text, SLICE("objects")).text);
    return 0;
}

static int make_directories(const struct git_export *export, struct error *error)
{
    static const char *const names[] = {"objects/info", "objects/pack", "refs/heads",
                                        "refs/tags",    "hooks",        "info"};

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        CLEANUP(fd_close)
        int made = folder_make_directory(export->repository->folder,
                                         export_path(export, names[i]).text, error);
        if (made < 0)
            return made;
    }
    return 0;
}

int export_prepare(const struct git_repository *repository, json_t *record, json_t *trees,
                   struct error *error)
{
    CLEANUP(git_state_release) struct git_state host = {0};
    const int is_filtered = filter_is_in_use(repository, error);
    struct git_export export = {repository, .refs = json_object(),
                                .has_filtered_files = is_filtered > 0};
    json_t *map = json_object();

    TEXT_FORMAT(export.directory, "scratch/export/%zu", json_array_size(trees));
    json_object_set_new(record, "refs", export.refs);
    json_object_set_new(record, "map", map);
    if (is_filtered < 0 || make_directories(&export, error) < 0 ||
        repository_read_state(repository, &host, error) < 0 ||
        repository_copy_index(repository, "scratch/index", &host.checkout.index, error) < 0)
        return -EIO;

    const int status = repository->prefix[0] ? extract_subfolder(&export, &host, map, error)
                                             : copy_full_repository(&export, &host, error);
    if (status < 0 || write_refs(&export, error) < 0 || write_config(&export, record, error) < 0)
        return -EIO;
    json_object_set_new(record, "host_base", checkout_to_json(&host.checkout));
    json_object_set_new(record, "guest_base", checkout_to_json(&export.guest));
    if (repository_is_partial(repository))
        print_note("this is a partial clone, so the sandbox lacks the earlier versions of files "
                   "that it lacks");
    return add_trees(&export, trees, error);
}

struct export_visitor {
    const char *destination;
    file_visitor *visit;
    void *context;
};

/* From the object directory, sends only objects and the .promisor files of a partial clone. */
static int visit_renamed(void *context, const struct walk_entry *file, struct error *error)
{
    const struct export_visitor *visitor = context;
    const struct path_buffer path = path_join(visitor->destination, slice_of(file->path));
    struct walk_entry renamed = *file;

    renamed.path = path.text;
    if (S_ISREG(file->info.st_mode) &&
        slice_ends_with(slice_of(visitor->destination), "/objects") &&
        git_path_classify(slice_of(path.text)) != GIT_OBJECT &&
        !slice_ends_with(slice_of(path.text), ".promisor"))
        return 0;
    return S_ISREG(file->info.st_mode) || S_ISDIR(file->info.st_mode)
               ? visitor->visit(visitor->context, &renamed, error)
               : 0;
}

int export_walk(const json_t *trees, file_visitor *visit, void *context, struct error *error)
{
    const json_t *tree;
    size_t i;

    json_array_foreach(trees, i, tree) {
        const struct path_buffer source =
            path_join(json_string_value(json_array_get(tree, 0)), SLICE("."));
        struct export_visitor visitor = {json_string_value(json_array_get(tree, 1)), visit,
                                         context};
        const int status = walk_tree(source.text, visit_renamed, &visitor, error);
        if (status < 0)
            return status;
    }
    return 0;
}
