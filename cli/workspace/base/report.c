#include "cli/workspace/base/report.h"

#include "cli/render/output.h"
#include "cli/workspace/base/paths.h"

enum {
    SHOWN_MAX = 30,
    IGNORED_SHOWN_MAX = 10,
    BATCH_SIZE = 500,
};

static const struct {
    const char *name;
    enum text_colour colour;
    bool is_always_shown, is_recorded;
} kinds[REPORT_KIND_COUNT] = {
    [REPORT_ADDED] = {"added", COLOUR_GOOD, false, true},
    [REPORT_CHANGED] = {"changed", COLOUR_NONE, false, true},
    [REPORT_DELETED] = {"deleted", COLOUR_BAD, false, true},
    [REPORT_CONFLICT] = {"conflict", COLOUR_WARNING, true, true},
    [REPORT_WITHHELD] = {"withheld", COLOUR_WARNING, true, true},
    [REPORT_WAITING] = {"waiting", COLOUR_WARNING, false, false},
    [REPORT_UNREADABLE] = {"unreadable", COLOUR_BAD, true, false},
    [REPORT_IGNORED] = {"ignored", COLOUR_FAINT, false, false},
    [REPORT_RESTORED] = {"restored", COLOUR_GOOD, false, false},
    [REPORT_REMOVED] = {"removed", COLOUR_BAD, false, false},
};

#define FILES_EACH(file, report)                                                                   \
    for (struct reported_file * (file) = (void *)(report)->files.storage;                          \
         (file) && (char *)(file) < (report)->files.storage + buffer_size(&(report)->files);       \
         (file)++)

struct change_report report_new(void)
{
    return (struct change_report){
        .files = BUFFER_UP_TO(PATH_LIST_MAX), .refs = json_array(), .notes = json_array()};
}

void report_release(struct change_report *report)
{
    FILES_EACH(file, report) {
        free(file->path);
        free(file->remark);
    }
    buffer_free(&report->files);
    json_release(&report->refs);
    json_release(&report->notes);
}

static struct path_buffer printable(struct slice text)
{
    struct path_buffer shown;

    text_copy_printable(shown.text, sizeof(shown.text), text);
    return shown;
}

struct reported_file *report_add(struct change_report *report, enum report_kind kind,
                                 struct slice path, const char *remark)
{
    struct reported_file *file = (void *)buffer_reserve(&report->files, sizeof(*file));

    INVARIANT(file);
    *file = (struct reported_file){kind, strdup(printable(path).text),
                                   remark ? strdup(printable(slice_of(remark)).text) : NULL, 0};
    INVARIANT(file->path);
    buffer_commit(&report->files, sizeof(*file));
    report->counts[kind]++;
    return file;
}

void report_add_ref(struct change_report *report, const char *ref, const char *commit,
                    const char *remark)
{
    json_array_append_new(report->refs,
                          json_pack("{ss ss ss*}", "ref", printable(slice_of(ref)).text, "commit",
                                    commit, "remark",
                                    remark ? printable(slice_of(remark)).text : NULL));
}

void report_note(struct change_report *report, const char *format, ...)
{
    char text[PATH_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    json_array_append_new(report->notes, json_string(printable(slice_of(text)).text));
}

static void print_line(const char *label, enum text_colour colour, const char *subject,
                       const char *remark)
{
    fputs("  ", stderr);
    print_text(stderr, colour, MAX(strlen(label) + 1, 10U), label);
    print_text(stderr, COLOUR_NONE, 0, subject);
    if (remark && remark[0]) {
        fputs(": ", stderr);
        print_text(stderr, COLOUR_NONE, 0, remark);
    }
    fputc('\n', stderr);
}

static void print_heading(const struct change_report *report, const char *title)
{
    const size_t refs = json_array_size(report->refs);
    size_t shown = 0;

    fprintf(stderr, "postern: %s:", title);
    for (size_t kind = 0; kind < ARRAY_SIZE(kinds); kind++)
        if (report->counts[kind] > 0)
            fprintf(stderr, "%s %zu %s", shown++ ? "," : "", report->counts[kind],
                    kinds[kind].name);
    if (refs > 0)
        fprintf(stderr, "%s %zu ref%s", shown++ ? "," : "", refs, refs > 1 ? "s" : "");
    if (shown == 0)
        fputs(json_array_size(report->notes) ? " no file changed" : " nothing changed", stderr);
    fputc('\n', stderr);
}

void report_print(const struct change_report *report, const char *title)
{
    size_t ordinary = 0, ignored = 0, hidden = 0, i;
    const json_t *each;

    print_heading(report, title);
    FILES_EACH(file, report) {
        const bool has_room =
            file->kind == REPORT_IGNORED ? ignored++ < IGNORED_SHOWN_MAX : ordinary++ < SHOWN_MAX;
        if (has_room || kinds[file->kind].is_always_shown || file->remark)
            print_line(kinds[file->kind].name, kinds[file->kind].colour, file->path, file->remark);
        else
            hidden++;
    }
    if (hidden > 0)
        fprintf(stderr, "  and %zu more; --json lists them all\n", hidden);
    json_array_foreach(report->refs, i, each) {
        char subject[PATH_MAX];
        TEXT_FORMAT(subject, "%s (%.10s)", json_text(each, "ref"), json_text(each, "commit"));
        print_line("ref", COLOUR_NONE, subject, json_text(each, "remark"));
    }
    json_array_foreach(report->notes, i, each)
        print_note(json_string_value(each));
}

static json_t *describe_file(const struct reported_file *file)
{
    json_t *description =
        json_pack("{ss ss}", "path", file->path, "change", kinds[file->kind].name);

    if (file->kind == REPORT_ADDED || file->kind == REPORT_CHANGED)
        json_object_set_new(description, "size", json_integer((json_int_t)file->size));
    return description;
}

json_t *report_describe(const struct change_report *report)
{
    json_t *changes = json_array();

    FILES_EACH(file, report) {
        json_t *description = describe_file(file);
        if (file->remark)
            json_object_set_new(description, "remark", json_string(file->remark));
        json_array_append_new(changes, description);
    }
    return json_pack("{so sO sO}", "changes", changes, "refs", report->refs, "notes",
                     report->notes);
}

static int send_batch(json_t *batch, const struct remote_path *remote, struct error *error)
{
    const struct api_target target = client_sandbox_target(remote->sandbox, "/changes");
    CLEANUP(json_release) json_t *body = json_pack("{sO}", "changes", batch);

    if (json_array_size(batch) > 0 &&
        client_call(remote->invocation, &(struct api_request){"POST", target.text, .body = body},
                    NULL, error) < 0)
        return FAIL_CONTEXT(error, -EIO, "the changes are in place, but not in the log");
    json_array_clear(batch);
    return 0;
}

int report_record(const struct change_report *report, const struct remote_path *remote,
                  struct error *error)
{
    CLEANUP(json_release) json_t *batch = json_array();

    FILES_EACH(file, report) {
        if (kinds[file->kind].is_recorded)
            json_array_append_new(batch, describe_file(file));
        if (json_array_size(batch) == BATCH_SIZE && send_batch(batch, remote, error) < 0)
            return -EIO;
    }
    return send_batch(batch, remote, error);
}
