#include "lib/dns/ledger.h"

#include "lib/base/text.h"
#include "lib/net/guard.h"
#include "tests/unit/unit.h"

static struct name name_for(unsigned number)
{
    struct name name;
    char text[32];

    TEXT_FORMAT(text, "n%u.test", number);
    assert_ok(name_parse(slice_of(text), &name));
    return name;
}

TEST(an_exclusive_address_is_not_shared)
{
    CLEANUP(ledger_close) struct ledger writer = {unit_directory(), "sb-1", NULL}, reader = writer;
    struct name one = name_for(1), two = name_for(2), found;

    assert_int_equal(ledger_find(&reader, 7, &found), -ENOENT);
    assert_ok(ledger_bind(&writer, 7, &one, true));
    assert_int_equal(ledger_bind(&writer, 7, &two, false), -EBUSY);
    assert_ok(ledger_find(&reader, 7, &found));
    assert_string_equal(found.text, "n1.test");
}

TEST(when_it_is_full_the_oldest_goes_and_no_address_changes_its_meaning)
{
    static uint32_t addresses[LEDGER_ENTRIES_MAX + 100];
    CLEANUP(ledger_close) struct ledger writer = {unit_directory(), "sb-1", NULL}, reader = writer;
    struct name name, found;

    for (unsigned i = 0; i < ARRAY_SIZE(addresses); i++) {
        name = name_for(i);
        assert_ok(ledger_bind_stand_in(&writer, &name, &addresses[i]));
        assert_true(ipv4_is_stand_in(addresses[i]));
    }
    for (unsigned i = 0; i < ARRAY_SIZE(addresses); i++) {
        name = name_for(i);
        assert_int_equal(ledger_find(&reader, addresses[i], &found), i < 100 ? -ENOENT : 0);
        assert_true(i < 100 || name_equal(&name, &found));
    }
}
