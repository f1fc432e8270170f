#include "lib/audit/record.h"

#include "tests/unit/unit.h"

TEST(a_field_set_tells_every_id_from_every_other)
{
    for (unsigned added = 0; added < FIELD_ID_LIMIT; added++) {
        struct field_set set = {0};
        field_set_add(&set, added);
        for (unsigned id = 0; id < FIELD_ID_LIMIT; id++)
            assert_int_equal(field_set_has(&set, id), id == added);
    }
}

TEST(a_field_set_gives_its_ids_in_order_across_words)
{
    static const uint8_t ids[] = {0, 63, 64, 65, 127, 192, 255};
    struct field_set set = {0};

    for (size_t i = ARRAY_SIZE(ids); i-- > 0;)
        field_set_add(&set, ids[i]);
    for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
        assert_int_equal(field_set_take_first(&set), ids[i]);
    assert_int_equal(field_set_take_first(&set), -ENOENT);
}

TEST(fields_are_formatted_in_the_order_of_their_ids)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER_UP_TO(KIB);
    struct record_view view;
    struct record record;

    record_begin(&record, RECORD_DNS, NULL);
    record_add_text(&record, FIELD_APPROVAL, "a");
    record_add_number(&record, FIELD_PORT, 53);
    record_add_text(&record, FIELD_SANDBOX, "s");
    assert_ok(record_read(buffer_slice(&record.body), ~0U, &view));
    record_format(&view, &out);
    assert_buffer(&out, "\"type\":\"dns\",\"sandbox\":\"s\",\"port\":53,\"approval\":\"a\"");
}

TEST(a_repeated_or_unknown_field_is_refused)
{
    struct record_view view;
    struct record record;

    for (unsigned id = FIELD_COUNT; id < FIELD_ID_LIMIT; id++) {
        const char body[] = {RECORD_DNS, (char)id, 0, 1, 'x'};
        assert_int_equal(record_read(SLICE_OF_OBJECT(body), ~0U, &view), -EBADMSG);
    }
    record_begin(&record, RECORD_DNS, NULL);
    record_add_text(&record, FIELD_APPROVAL, "a");
    record_add_text(&record, FIELD_APPROVAL, "b");
    assert_int_equal(record_read(buffer_slice(&record.body), ~0U, &view), -EBADMSG);
}
