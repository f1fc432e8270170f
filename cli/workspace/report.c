#include "cli/workspace/report.h"

#include "cli/output.h"
#include "cli/workspace/git.h"
#include "lib/base/text.h"

enum {
    SHOWN_MAX = 30,
    BATCH_SIZE = 500,
};

static const struct {
    const char *name;
    enum tint tint;
} kinds[] = {
    {"added", TINT_GOOD},       {"changed", TINT_NONE},   {"deleted", TINT_BAD},
    {"conflict", TINT_WARNING}, {"withheld", TINT_FAINT},
};

static json_t *printable(struct slice text)
{
    char shown[PATH_MAX];

    text_copy_printable(shown, sizeof(shown), text);
    return json_string(shown);
}

json_t *report_add(json_t *changes, struct slice path, const char *change, const char *remark)
{
    json_array_append_new(changes,
                          json_pack("{so ss so*}", "path", printable(path), "change", change,
                                    "remark", remark ? printable(slice_of(remark)) : NULL));
    return json_array_get(changes, json_array_size(changes) - 1);
}

static size_t kind_of(const json_t *change)
{
    size_t kind = 0;

    while (strcmp(kinds[kind].name, json_text(change, "change")) != 0)
        kind++;
    return kind;
}

static void print_line(const json_t *change)
{
    fputs("  ", stderr);
    print_text(stderr, kinds[kind_of(change)].tint, 10, json_text(change, "change"));
    print_text(stderr, TINT_NONE, 0, json_text(change, "path"));
    fputs(json_text(change, "remark")[0] ? ": " : "", stderr);
    print_text(stderr, TINT_NONE, 0, json_text(change, "remark"));
    fputc('\n', stderr);
}

/* git's own files would drown the rest, but an attempt on its hooks or config is worth a line. */
static bool is_routine(const json_t *change)
{
    const struct slice path = slice_of(json_text(change, "path"));

    return git_is_internal(path) && !json_object_get(change, "remark") &&
           !slice_ends_with(path, "/config") &&
           (!slice_contains(path, "/hooks/") || slice_ends_with(path, ".sample"));
}

void report_print(const json_t *changes, bool as_json)
{
    size_t counts[ARRAY_SIZE(kinds)] = {0}, total = 0, history = 0, shown = 0, i;
    const json_t *change;

    json_array_foreach(changes, i, change) {
        if (as_json && json_dumpf(change, stderr, JSON_COMPACT) == 0)
            fputc('\n', stderr);
        history += is_routine(change) && git_is_history(slice_of(json_text(change, "path")));
        counts[kind_of(change)] += !is_routine(change);
        total += !is_routine(change);
    }
    if (as_json)
        return;
    fputs(total + history == 0 ? "postern: workspace: nothing changed" : "postern: workspace:",
          stderr);
    for (size_t kind = 0; kind < ARRAY_SIZE(kinds); kind++)
        if (counts[kind] > 0)
            fprintf(stderr, "%s %zu %s", shown++ ? "," : "", counts[kind], kinds[kind].name);
    if (history > 0)
        fprintf(stderr, "%s %zu of git's own files", shown ? "," : "", history);
    fputc('\n', stderr);
    shown = 0;
    json_array_foreach(changes, i, change)
        if (!is_routine(change) && (shown++ < SHOWN_MAX || json_object_get(change, "remark")))
            print_line(change);
    if (total > SHOWN_MAX)
        fputs("  'postern log --type file' lists them all\n", stderr);
}

int report_record(const json_t *changes, const struct remote *remote, struct error *error)
{
    const struct target target = client_sandbox_target(remote->sandbox, "/changes");
    CLEANUP(json_release) json_t *batch = json_array(), *body = json_pack("{sO}", "changes", batch);
    const json_t *change;
    size_t i;

    json_array_foreach(changes, i, change) {
        json_array_append_new(batch,
                              json_pack("{sO sO sO*}", "path", json_object_get(change, "path"),
                                        "change", json_object_get(change, "change"), "size",
                                        json_object_get(change, "size")));
        if (json_array_size(batch) < BATCH_SIZE && i + 1 < json_array_size(changes))
            continue;
        if (client_call(remote->invocation, &(struct request){"POST", target.text, .body = body},
                        NULL, error) < 0)
            return FAIL_CONTEXT(error, -EIO, "the changes are in place, but not in the log");
        json_array_clear(batch);
    }
    return 0;
}
