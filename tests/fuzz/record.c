/*
 * A record, whether a guest chose its text or a producer is broken, becomes one line of JSON or
 * none.
 */
#include "lib/audit/record.h"

#include "lib/formats/json.h"
#include "tests/fuzz/fuzz.h"

static bool formats(struct slice body)
{
    CLEANUP(buffer_free) struct buffer line = BUFFER_UP_TO(MIB);
    struct record_view view;

    if (record_read(body, ~0U, &view) < 0)
        return false;
    buffer_add_text(&line, "{");
    record_format(&view, &line);
    buffer_add_text(&line, "}");

    struct slice text = buffer_slice(&line);
    for (size_t i = 0; i < text.size; i++)
        INVARIANT((uint8_t)text.data[i] >= ' ' && text.data[i] != 0x7f);

    json_error_t error;
    CLEANUP(json_release) json_t *parsed = json_loadb(text.data, text.size, JSON_ALLOW_NUL, &error);
    /* JSON allows both of these, and jansson does not. */
    INVARIANT(parsed || json_error_code(&error) == json_error_numeric_overflow ||
              json_error_code(&error) == json_error_null_byte_in_key);
    return true;
}

static void fuzz_one(struct slice input)
{
    static struct record record;

    formats(input);
    record_begin(&record, RECORD_HTTP, NULL);
    record_add_slice(&record, FIELD_HOST, input);
    record_add_slice(&record, FIELD_PATH, input);
    INVARIANT(formats(buffer_slice(&record.body)));
}
