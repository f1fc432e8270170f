/* Whatever a lockfile is read as can be read back as pins. Each order of versions is one. */
#include "lib/base/text.h"
#include "lib/package/client/client.h"
#include "lib/package/selector.h"
#include "tests/fuzz/fuzz.h"

static void check_pins(struct slice pins)
{
    struct lockfile_pin pin = {0};
    int status;

    INVARIANT(utf8_is_valid(pins) && !slice_cut(pins, '\0', NULL, NULL));
    while ((status = pin_list_next(&pins, &pin)) > 0)
        continue;
    INVARIANT(status == 0);
}

/* `source` lets the input include itself, as a.txt. */
static void read_with(lockfile_function *read, enum ecosystem ecosystem, struct slice input,
                      const struct lockfile_source *source)
{
    CLEANUP(buffer_free) struct buffer pins = BUFFER_UP_TO(16 * MIB);
    struct error error = {0};
    struct lockfile_reader reader = {"file", ecosystem, 1, &pins, &error, .source = source};

    buffer_add_text(&pins, ecosystem_describe(ecosystem)->name);
    if (read(&reader, input) < 0)
        INVARIANT(error.text[0]);
    else if (!pins.failed)
        check_pins(buffer_slice(&pins));
}

static void read_in_every_format(struct slice input)
{
    CLEANUP(json_release)
    json_t *texts = json_pack("{ss%}", "a.txt", input.size ? input.data : "", input.size);
    const struct lockfile_source source = {.texts = texts};

    for (enum ecosystem ecosystem = 0; ecosystem < ECOSYSTEM_COUNT; ecosystem++) {
        const struct package_client *client = package_client_for(ecosystem);
        for (const struct lockfile_format *format = client->lockfiles; format && format->names;
             format++)
            if (format == client->lockfiles || format->read != format[-1].read)
                read_with(format->read, ecosystem, input, &source);
        if (client->read_tools)
            read_with(client->read_tools, ecosystem, input, &source);
    }
}

static void fuzz_one(struct slice input)
{
    struct slice a = input, b = {0};

    read_in_every_format(input);
    slice_cut(slice_head(input, 300), '\n', &a, &b);
    a = slice_head(a, 300);
    selector_query_matches(a, b);
    for (enum ecosystem ecosystem = 0; ecosystem < ECOSYSTEM_COUNT; ecosystem++) {
        version_order *compare = ecosystem_describe(ecosystem)->compare;
        INVARIANT(compare(a, a) == 0 && (compare(a, b) < 0) == (compare(b, a) > 0));
        version_range_contains(ecosystem, a, b);
    }
}
