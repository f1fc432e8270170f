/* The `postern cache` commands. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

#include "cli/api/client.h"
#include "cli/api/request_body.h"
#include "cli/commands/commands.h"
#include "cli/render/output.h"
#include "lib/base/file.h"
#include "lib/formats/units.h"
#include "lib/net/authority.h"
#include "lib/package/client/lockfile.h"

typedef void line_handler(const json_t *line, void *context);

/*
 * Reads a stream of JSON lines. Passes each to `handle`, except the last, whose `done` member
 * becomes `*summary`. With --json, prints the lines instead of calling `handle`.
 */
static int read_result_stream(struct invocation *invocation, const struct api_request *request,
                              line_handler *handle, void *context, json_t **summary,
                              struct error *error)
{
    CLEANUP(response_release) struct api_response response = RESPONSE_NONE;
    int status = client_open(invocation, request, &response, error);

    while (status == 0 && !*summary) {
        CLEANUP(json_release) json_t *line = NULL;
        if ((status = response_read_json(&response, &line, error)) < 0)
            break;

        const json_t *problem = json_object_get(line, "error");
        if (!line || problem)
            return FAIL(
                error, strcmp(json_text(problem, "fault"), "user") == 0 ? -EINVAL : -EIO, "%s",
                problem ? json_text(problem, "detail") : "the cache's answer was cut short");
        *summary = json_incref(json_object_get(line, "done"));
        if (option_value(invocation, OPTION_JSON))
            print_json(line);
        else if (!*summary)
            handle(line, context);
    }
    return status;
}

static void print_total(const struct invocation *invocation, const char *verb,
                        const json_t *summary)
{
    if (!option_value(invocation, OPTION_JSON))
        printf("%s %" PRIu64 " file%s, %s\n", verb, json_count(summary, "files"),
               json_count(summary, "files") == 1 ? "" : "s",
               units_format_size(json_count(summary, "size")).text);
}

static void add_row(const json_t *line, void *rows)
{
    json_array_append_new(
        rows,
        json_pack("[s+ssos%]", json_text(line, "purl"),
                  json_is_true(json_object_get(line, "metadata")) ? " (metadata)" : "",
                  json_text(line, "registry"), units_format_size(json_count(line, "size")).text,
                  format_time(line, "used"), json_text(line, "digest"),
                  MIN(strlen(json_text(line, "digest")), sizeof("sha256:") + 11)));
}

int command_cache_ls(struct invocation *invocation, struct error *error)
{
    CLEANUP(json_release) json_t *summary = NULL;
    CLEANUP(json_release)
    json_t *rows = json_pack("[[sssss]]", "PACKAGE", "REGISTRY", "SIZE", "USED", "DIGEST");
    CLEANUP(buffer_free) struct buffer target = BUFFER_UP_TO(64 * KIB);
    const char *package = option_value(invocation, OPTION_PACKAGE);

    buffer_add_text(&target, package ? "/v1/cache?package=" : "/v1/cache");
    url_encode(&target, slice_head(slice_of(package), KIB), "");

    int status = read_result_stream(
        invocation, &(struct api_request){.method = "GET", .target = buffer_text(&target)}, add_row,
        rows, &summary, error);
    if (status < 0 || option_value(invocation, OPTION_JSON))
        return status;
    print_table(rows);
    printf("With its indexes the cache holds %s of %s.\n",
           units_format_size(json_count(summary, "cache_size")).text,
           units_format_size(json_count(summary, "max_size")).text);
    return 0;
}

/* Prints one line about a package. `verb` says what happened to the package. */
static void print_outcome(const json_t *line, void *verb)
{
    const char *cause = json_text(line, "reason");

    if (json_object_get(line, "fault"))
        cause = json_text(line, "fault");
    else if (json_object_get(line, "detail"))
        cause = json_text(line, "detail");

    print_text(stdout, cause[0] ? COLOUR_BAD : COLOUR_NONE, 8, verb);
    print_text(stdout, COLOUR_NONE, 0,
               json_text(line, json_object_get(line, "purl") ? "purl" : "digest"));
    fputs(cause[0] ? ": " : "", stdout);
    print_text(stdout, COLOUR_NONE, 0, cause);
    putchar('\n');
}

static void show_warming(const json_t *line, void *count)
{
    char text[64];

    TEXT_FORMAT(text, "%" PRIu64 " of %" PRIu64, ++*(uint64_t *)count, json_count(line, "of"));
    if (isatty(STDERR_FILENO))
        print_progress(json_object_get(line, "reason") ? "" : text);
    if (json_object_get(line, "reason"))
        print_outcome(line, "failed");
}

static int warm_from(struct invocation *invocation, const char *path, json_t *request,
                     struct error *error)
{
    CLEANUP(json_release) json_t *summary = NULL;
    int status = read_result_stream(
        invocation, &(struct api_request){"POST", "/v1/cache/warm", .body = request}, show_warming,
        &(uint64_t){0}, &summary, error);
    const uint64_t total = json_count(summary, "packages"), failed = json_count(summary, "failed");

    print_progress("");
    if (status == 0 && !option_value(invocation, OPTION_JSON))
        printf("%s: %" PRIu64 " of %" PRIu64 " are in the cache\n", path, total - failed, total);
    return status < 0 ? status : failed > 0;
}

/* Reads every lockfile before fetching anything, so that a bad one fails at once. */
int command_cache_warm(struct invocation *invocation, struct error *error)
{
    CLEANUP(json_release) json_t *requests = json_array();
    int result = 0;

    for (size_t i = 0; i < invocation->operand_count; i++) {
        CLEANUP(buffer_free) struct buffer pins = BUFFER_UP_TO(LOCKFILE_SIZE_MAX);
        if (lockfile_read(invocation->operands[i], &pins, error) < 0)
            return -EINVAL;
        json_array_append_new(requests, json_pack("{ss}", "pins", buffer_text(&pins)));
        if (body_copy_flags(invocation, TAKES(REGISTRY), json_array_get(requests, i), error) < 0)
            return -EINVAL;
    }
    for (size_t i = 0; i < invocation->operand_count; i++) {
        int status =
            warm_from(invocation, invocation->operands[i], json_array_get(requests, i), error);
        if (status < 0)
            return status;
        result |= status;
    }
    return result;
}

int command_cache_prune(struct invocation *invocation, struct error *error)
{
    CLEANUP(json_release) json_t *summary = NULL;
    CLEANUP(json_release)
    json_t *request = json_pack("{sb}", "all", option_value(invocation, OPTION_ALL) != NULL);
    int status = body_copy_flags(invocation, TAKES(PACKAGE) | TAKES(UNUSED), request, error);

    if (status == 0)
        status = read_result_stream(
            invocation, &(struct api_request){"POST", "/v1/cache/prune", .body = request},
            print_outcome, "forgot", &summary, error);
    if (status == 0)
        print_total(invocation, "removed", summary);
    return status;
}

int command_cache_verify(struct invocation *invocation, struct error *error)
{
    CLEANUP(json_release) json_t *summary = NULL;
    int status =
        read_result_stream(invocation, &(struct api_request){"POST", .target = "/v1/cache/verify"},
                           print_outcome, "removed", &summary, error);

    if (status == 0)
        print_total(invocation, "checked", summary);
    return status < 0 ? status : json_count(summary, "spoilt") > 0;
}

static int download_archive(struct invocation *invocation, int file, uint64_t *size,
                            struct error *error)
{
    CLEANUP(response_release) struct api_response response = RESPONSE_NONE;
    int status = client_open(invocation, &(struct api_request){"GET", .target = "/v1/cache/export"},
                             &response, error);

    for (struct slice data; status == 0 && !response.ended; *size += data.size) {
        if ((status = response_next_data(&response, &data, error)) < 0)
            return status;
        if ((status = fd_write_all(file, data)) < 0)
            return FAIL_CAUSE(error, status, "cannot write the archive");
    }
    return status;
}

/* Writes to a temporary name, and renames the file once it is complete. */
int command_cache_export(struct invocation *invocation, struct error *error)
{
    const char *path = invocation->operands[0];
    char partial[PATH_MAX];
    uint64_t size = 0;

    if (strcmp(path, "-") == 0)
        return isatty(STDOUT_FILENO) ? FAIL(error, -EINVAL, "an archive is not for a terminal")
                                     : download_archive(invocation, STDOUT_FILENO, &size, error);
    TEXT_FORMAT(partial, "%s.XXXXXX", path);

    CLEANUP(fd_close) int file = mkostemp(partial, O_CLOEXEC);
    if (file < 0)
        return FAIL(error, -EINVAL, "cannot write %s: %s", path, strerror(errno));

    int status = download_archive(invocation, file, &size, error);
    if (status == 0 && (fsync(file) < 0 || rename(partial, path) < 0))
        status = FAIL_ERRNO(error, "cannot write %s", path);
    if (status < 0)
        unlink(partial);
    else if (option_value(invocation, OPTION_JSON))
        printf("{\"size\":%" PRIu64 "}\n", size);
    else
        printf("wrote %s, %s\n", path, units_format_size(size).text);
    return status;
}

int command_cache_import(struct invocation *invocation, struct error *error)
{
    const char *path = invocation->operands[0];
    CLEANUP(json_release) json_t *summary = NULL;
    CLEANUP(fd_close)
    int file = open(strcmp(path, "-") == 0 ? "/dev/stdin" : path, O_RDONLY | O_CLOEXEC);

    if (file < 0)
        return FAIL(error, -EINVAL, "cannot read %s: %s", path, strerror(errno));

    int status = read_result_stream(
        invocation, &(struct api_request){"POST", "/v1/cache/import", .upload = &file},
        print_outcome, "kept", &summary, error);
    if (status == 0)
        print_total(invocation, "imported", summary);
    return status < 0 ? status : json_count(summary, "conflicts") > 0;
}
