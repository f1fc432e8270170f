#include "cli/render/log_summary.h"

#include <inttypes.h>

#include "cli/render/output.h"
#include "cli/render/record_text.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/formats/units.h"

enum {
    ROWS_SHOWN = 8
};

typedef json_t *row_maker(const json_t *item);

static json_t *number_cell(const json_t *item, const char *key)
{
    return json_sprintf("%" PRIu64, json_count(item, key));
}

static json_t *size_cell(const json_t *item, const char *key)
{
    return json_string(units_format_size(json_count(item, key)).text);
}

static json_t *text_cell(struct slice text)
{
    char shown[100];

    text_copy_printable(shown, sizeof(shown) - 3, text);
    return json_sprintf("%s%s", shown, text.size >= sizeof(shown) - 3 ? "..." : "");
}

static json_t *subject_cell(const json_t *item)
{
    CLEANUP(buffer_free) struct buffer subject = BUFFER_UP_TO(16 * KIB);

    record_text_add_subject(item, &subject);
    return text_cell(buffer_size(&subject) > 0 ? buffer_slice(&subject) : SLICE("(not named)"));
}

static json_t *host_row(const json_t *item)
{
    return json_pack("[ooooo]", subject_cell(item), number_cell(item, "connections"),
                     number_cell(item, "requests"), size_cell(item, "bytes_up"),
                     size_cell(item, "bytes_down"));
}

static json_t *package_row(const json_t *item)
{
    return json_pack("[oo]", subject_cell(item), size_cell(item, "size"));
}

static json_t *command_row(const json_t *item)
{
    const char *outcome = json_text(item, "outcome");

    return json_pack(
        "[oos]",
        text_cell(
            slice_of(json_text(item, json_object_get(item, "command") ? "command" : "program"))),
        strcmp(outcome, "exit") == 0 ? json_sprintf("exit %" PRIu64, json_count(item, "exit"))
                                     : json_string(outcome[0] ? outcome : "running"),
        outcome[0] ? units_format_duration(json_count(item, "duration_ms")).text : "-");
}

static json_t *denial_row(const json_t *item)
{
    const bool is_observed = strcmp(json_text(item, "verdict"), "would_deny") == 0;

    return json_pack("[oos+s]", subject_cell(item), number_cell(item, "count"),
                     json_text(item, "reason"), is_observed ? " (let through)" : "",
                     json_text(item, "advice"));
}

static json_t *alert_row(const json_t *item)
{
    return json_pack("[soo]", json_text(item, "reason"), number_cell(item, "count"),
                     json_object_get(item, "detail")
                         ? text_cell(slice_of(json_text(item, "detail")))
                         : subject_cell(item));
}

static uint64_t sort_weight(const json_t *item)
{
    return json_count(item, "bytes_up") + json_count(item, "bytes_down") +
           json_count(item, "size") + json_count(item, "count") + json_count(item, "exec");
}

/* Prints the items with the greatest weight. For commands those are the latest, oldest first. */
static void print_section(json_t *items, json_t *heading, row_maker *make_row)
{
    CLEANUP(json_release) json_t *rows = json_pack("[o]", heading);

    if (json_array_size(items) == 0)
        return;
    while (json_array_size(items) > 0 && json_array_size(rows) <= ROWS_SHOWN) {
        size_t heaviest = 0;
        for (size_t i = 1; i < json_array_size(items); i++)
            if (sort_weight(json_array_get(items, i)) >
                sort_weight(json_array_get(items, heaviest)))
                heaviest = i;
        json_array_insert_new(rows, make_row == command_row ? 1 : json_array_size(rows),
                              make_row(json_array_get(items, heaviest)));
        json_array_remove(items, heaviest);
    }
    putchar('\n');
    print_table(rows);
    if (json_array_size(items) > 0)
        printf("and %zu more, which --json lists\n", json_array_size(items));
}

static void print_totals(const json_t *summary)
{
    uint64_t first_us = 0, last_us = 0;

    ignore_result(timestamp_parse(slice_of(json_text(summary, "first")), &first_us));
    ignore_result(timestamp_parse(slice_of(json_text(summary, "last")), &last_us));
    if (json_text(summary, "sandbox_name")[0])
        printf("%s: ", json_text(summary, "sandbox_name"));
    printf("%" PRIu64 " records over %s, from %.19sZ\n", json_count(summary, "records"),
           units_format_duration((last_us - first_us) / 1000).text, json_text(summary, "first"));
    printf("%s sent, %s received, %zu packages (%s), %" PRIu64 " file transfers, %" PRIu64
           " denials\n",
           units_format_size(json_count(summary, "bytes_up")).text,
           units_format_size(json_count(summary, "bytes_down")).text,
           json_array_size(json_object_get(summary, "packages")),
           units_format_size(json_count(summary, "package_bytes")).text,
           json_count(summary, "transfers"), json_count(summary, "denied"));
}

void log_summary_print(json_t *summary)
{
    if (json_count(summary, "records") == 0) {
        puts("No records match.");
        return;
    }
    print_totals(summary);
    print_section(json_object_get(summary, "commands"),
                  json_pack("[sss]", "COMMAND", "OUTCOME", "TIME"), command_row);
    print_section(json_object_get(summary, "hosts"),
                  json_pack("[sssss]", "HOST", "CONNECTIONS", "REQUESTS", "SENT", "RECEIVED"),
                  host_row);
    print_section(json_object_get(summary, "packages"), json_pack("[ss]", "PACKAGE", "SIZE"),
                  package_row);
    print_section(json_object_get(summary, "denials"),
                  json_pack("[ssss]", "DENIED", "TIMES", "REASON", ""), denial_row);
    print_section(json_object_get(summary, "alerts"),
                  json_pack("[sss]", "ALERT", "TIMES", "LATEST"), alert_row);
    if (json_count(summary, "omitted") > 0)
        printf("\n%" PRIu64 " records did not fit in these lists.\n",
               json_count(summary, "omitted"));
}
