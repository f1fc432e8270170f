#include "lib/base/buffer.h"

#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/formats/json.h"
#include "tests/unit/unit.h"

TEST(any_byte_at_any_place_comes_back_from_a_json_string)
{
    for (size_t place = 0; place < 19; place++)
        for (unsigned byte = 1; byte <= UINT8_MAX; byte++) {
            char text[] = "abcdefghijklmnopqrs", wanted[32], storage[64];
            struct buffer out = BUFFER_IN(storage);
            const char replaced[] = {(char)byte, '\0'};

            TEXT_FORMAT(wanted, "%.*s%s%s", (int)place, text, byte < 0x80 ? replaced : "\ufffd",
                        text + place + 1);
            text[place] = (char)byte;
            buffer_add_json_string(&out, slice_of(text));

            json_t *parsed = json_loads(buffer_text(&out), JSON_DECODE_ANY, NULL);
            assert_non_null(parsed);
            assert_string_equal(json_string_value(parsed), wanted);
            assert_null(strchr(storage, 0x7f));
            json_decref(parsed);
        }
}

TEST(a_decimal_is_whole_on_both_sides_of_each_power_of_ten)
{
    uint64_t power = 1;

    for (unsigned digits = 1; digits <= 20; digits++, power *= 10) {
        const uint64_t values[] = {power - 1, power, UINT64_MAX};
        for (size_t i = 0; i < 3; i++) {
            char wanted[21], storage[21];
            struct buffer out = BUFFER_IN(storage);

            TEXT_FORMAT(wanted, "%" PRIu64, values[i]);
            buffer_add_decimal(&out, values[i]);
            assert_string_equal(buffer_text(&out), wanted);
        }
    }
}
