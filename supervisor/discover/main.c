/*
 * postern-discover ROOT HOME finds out which registries the package managers below the directory
 * ROOT use, from their settings and from the defaults in their own code. HOME is a home directory
 * there, or empty. lib/config/host/clients.h describes the output.
 *
 * Users write these files, so root never parses them. The program opens and maps them with the file
 * permissions of the home's owner, and then gives up its user and nearly all system calls.
 */
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <limits.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/config/host/clients.h"
#include "lib/confine/confine.h"
#include "lib/files/path.h"
#include "lib/formats/json.h"
#include "lib/package/client/client.h"

/* Where programs are installed, besides the parents of the directories on PATH. */
#define USUAL_PREFIXES "/usr/local /usr /opt/* ~/.local ~/.nvm/versions/node/* ~/mini* ~/*conda*"
#define SETTINGS_SIZE_MAX MIB
#define PROGRAM_SIZE_MAX (64 * MIB)

enum {
    FILES_MAX = 128,
    NOBODY = 65534,
};

struct client_file {
    enum ecosystem ecosystem;
    const struct client_default *place; /* NULL for a settings file */
    char path[256];
    struct slice mapping;
};

struct client_search {
    int root;
    const char *home;
    size_t count;
    struct client_file files[FILES_MAX];
};

static void map_file(struct client_search *search, struct client_file file, const char *path)
{
    CLEANUP(fd_close) int fd = path_open_in_root(search->root, path);
    char absolute[PATH_MAX];

    TEXT_FORMAT(absolute, "/%s", path);
    text_copy_printable(file.path, sizeof(file.path), slice_of(absolute));
    if (fd >= 0 && search->count < FILES_MAX && file_map(fd, &file.mapping) == 0)
        search->files[search->count++] = file;
}

/* Makes the path relative to the root. Returns false if it needs a home and there is none. */
static bool expand_path(const struct client_search *search, struct slice path, char out[PATH_MAX])
{
    const bool is_personal = slice_strip_prefix(&path, "~");

    if (is_personal)
        return search->home[0] == '/' &&
               text_format(out, PATH_MAX, "%s%.*s", search->home + 1, SLICE_ARGS(path));
    return slice_strip_prefix(&path, "/") && text_copy(out, PATH_MAX, path);
}

static void map_below_prefix(struct client_search *search, const struct client_file *file,
                             struct slice prefix)
{
    char relative[PATH_MAX], pattern[2 * PATH_MAX];
    glob_t found;

    if (!expand_path(search, prefix, relative))
        return;
    for (struct slice rest = slice_of(file->place->files), each; slice_next_word(&rest, &each);) {
        TEXT_FORMAT(pattern, "%s%s%.*s", relative, relative[0] ? "/" : "", SLICE_ARGS(each));
        if (glob(pattern, GLOB_BRACE, NULL, &found) != 0)
            continue;
        for (size_t i = 0; i < found.gl_pathc; i++)
            map_file(search, *file, found.gl_pathv[i]);
        globfree(&found);
    }
}

/* Maps the copies below the first prefix that has any. */
static void map_program(struct client_search *search, const struct client_file *file)
{
    const size_t before = search->count;
    struct slice rest = slice_of(getenv("PATH")), prefix;

    while (search->count == before && slice_next(&rest, ':', &prefix))
        if (slice_cut_last(prefix, '/', &prefix, NULL))
            map_below_prefix(search, file, prefix.size > 0 ? prefix : SLICE("/"));
    rest = SLICE(USUAL_PREFIXES " /");
    while (search->count == before && slice_next_word(&rest, &prefix))
        map_below_prefix(search, file, prefix);
}

static void map_files(struct client_search *search, enum ecosystem ecosystem)
{
    const struct package_client *client = package_client_for(ecosystem);
    char path[PATH_MAX];

    for (struct slice rest = slice_of(client->settings_files), each; slice_next_word(&rest, &each);)
        if (expand_path(search, each, path))
            map_file(search, (struct client_file){.ecosystem = ecosystem}, path);
    for (const struct client_default *place = client->defaults; place && place->files; place++)
        map_program(search, &(struct client_file){ecosystem, .place = place});
}

static void report(const struct client_file *file, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer url = BUFFER_UP_TO(KIB);
    struct slice text = slice_head(file->mapping, SETTINGS_SIZE_MAX), word;

    /* Half of a URL could name another host, so a file that is cut short loses its last line. */
    if (text.size < file->mapping.size && !slice_cut_last(text, '\n', &text, NULL))
        text.size = 0;
    slice_strip_prefix(&text, UTF8_BYTE_ORDER_MARK);
    if (file->place)
        package_client_find_default(file->place, slice_head(file->mapping, PROGRAM_SIZE_MAX), &url);
    else
        package_client_for(file->ecosystem)->find_registry_url(text, &url);

    /* Credentials in the URL are dropped: they belong to the user, and not to the gateway. */
    struct slice rest = buffer_slice(&url), scheme, host;
    if (!slice_next_word(&rest, &word) || !slice_cut(word, ':', &scheme, &rest) ||
        !slice_strip_prefix(&rest, "//"))
        return;
    host = rest;
    slice_cut(rest, '/', &host, NULL);
    if (slice_cut_last(host, '@', &host, NULL))
        rest = slice_skip(rest, host.size + 1);
    buffer_format(out, "%s %s %.*s://%.*s %s\n", ecosystem_describe(file->ecosystem)->name,
                  file->place ? "default" : "setting", SLICE_ARGS(scheme), SLICE_ARGS(rest),
                  file->path);
}

static int discover(struct client_search *search, const char *root, struct error *error)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER_UP_TO(FINDINGS_SIZE_MAX);
    struct stat home;

    if ((search->root = directory_open(AT_FDCWD, root)) < 0 || fchdir(search->root) < 0)
        return FAIL(error, -ENOENT, "cannot open %s", root);
    if (geteuid() == 0 && setgroups(0, NULL) < 0)
        return FAIL_ERRNO(error, "cannot leave root's groups");
    if (search->home[0] == '/' && stat(search->home + 1, &home) == 0) {
        setfsgid(home.st_gid);
        setfsuid(home.st_uid);
    }
    for (enum ecosystem ecosystem = 0; ecosystem < ECOSYSTEM_COUNT; ecosystem++)
        map_files(search, ecosystem);
    setfsuid(geteuid());
    json_object_seed(0); /* reads /dev/urandom, which confinement hides */

    const struct confinement confinement = {search->root, {-1, -1}, NOBODY, NOBODY, .rights = 0};
    if (confine_process(&confinement, error) < 0)
        return -EPERM;
    for (size_t i = 0; i < search->count; i++)
        report(&search->files[i], &out);

    const int status = fd_write_all(STDOUT_FILENO, buffer_slice(&out));
    return status < 0 ? FAIL_CAUSE(error, status, "cannot write") : 0;
}

int main(int count, char **arguments)
{
    static struct client_search search;
    struct error error = {.text = "usage: postern-discover ROOT HOME"};

    alarm(2 * DISCOVERY_SECONDS_MAX); /* in case the parent, which waits half as long, is gone */
    search.home = count == 3 ? arguments[2] : NULL;
    if (search.home && discover(&search, arguments[1], &error) == 0)
        _exit(EXIT_SUCCESS);
    dprintf(STDERR_FILENO, "postern-discover: %s\n", error.text);
    _exit(EXIT_FAILURE);
}
