#include "lib/dns/address_map.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/net/address_filter.h"
#include "tests/unit/unit.h"

static const struct ipv4_range stand_ins = {IPV4(198, 18, 0, 0), 1U << 17};

static struct hostname name_for(unsigned number)
{
    struct hostname name;
    char text[32];

    TEXT_FORMAT(text, "n%u.test", number);
    assert_ok(hostname_parse(slice_of(text), &name));
    return name;
}

TEST(an_exclusive_address_is_not_shared)
{
    CLEANUP(address_map_close)
    struct address_map writer = {unit_directory(), "sb-1", .file = NULL}, reader = writer;
    struct hostname one = name_for(1), two = name_for(2), found;

    assert_int_equal(address_map_find(&reader, 7, &found), -ENOENT);
    assert_ok(address_map_bind(&writer, 7, &one, ADDRESS_USE_EXCLUSIVE));
    assert_int_equal(address_map_bind(&writer, 7, &two, ADDRESS_USE_INSPECTED), -EBUSY);
    assert_ok(address_map_find(&reader, 7, &found));
    assert_string_equal(found.text, "n1.test");
}

TEST(names_share_an_address_only_while_they_are_used_alike)
{
    CLEANUP(address_map_close) struct address_map map = {unit_directory(), "sb-1", .file = NULL};
    struct hostname one = name_for(1), two = name_for(2), found;

    assert_ok(address_map_bind(&map, 7, &one, ADDRESS_USE_INSPECTED));
    assert_ok(address_map_bind(&map, 7, &one, ADDRESS_USE_PASSTHROUGH)); /* a new policy */
    assert_int_equal(address_map_find(&map, 7, &found), 0);
    assert_int_equal(address_map_bind(&map, 7, &two, ADDRESS_USE_INSPECTED), -EBUSY);
    assert_int_equal(address_map_bind(&map, 7, &two, ADDRESS_USE_EXCLUSIVE), -EBUSY);
    assert_ok(address_map_bind(&map, 7, &two, ADDRESS_USE_PASSTHROUGH));
    assert_int_equal(address_map_find(&map, 7, &found), 1);
    /* The guest may still have a connection to the first name there. */
    assert_int_equal(address_map_bind(&map, 7, &two, ADDRESS_USE_INSPECTED), -EBUSY);
}

TEST(full_map_evicts_the_oldest_entries_and_keeps_the_rest)
{
    static uint32_t addresses[ADDRESS_MAP_ENTRIES_MAX + 100];
    CLEANUP(address_map_close)
    struct address_map writer = {unit_directory(), "sb-1", .file = NULL}, reader = writer;
    struct hostname name, found;

    for (unsigned i = 0; i < ARRAY_SIZE(addresses); i++) {
        name = name_for(i);
        assert_ok(address_map_bind_stand_in(&writer, stand_ins, &name, &addresses[i]));
        assert_true(ipv4_range_contains(stand_ins, addresses[i]));
    }
    for (unsigned i = 0; i < ARRAY_SIZE(addresses); i++) {
        name = name_for(i);
        assert_int_equal(address_map_find(&reader, addresses[i], &found), i < 100 ? -ENOENT : 0);
        assert_true(i < 100 || hostname_equal(&name, &found));
    }
}

TEST(truncated_file_keeps_its_first_entries_and_grows_again)
{
    CLEANUP(address_map_close)
    struct address_map writer = {unit_directory(), "sb-1", .file = NULL}, reader = writer;
    const struct hostname name = name_for(1);
    struct hostname found;

    for (uint32_t address = 0; address < 500; address++)
        assert_ok(address_map_bind(&writer, address, &name, ADDRESS_USE_INSPECTED));
    address_map_close(&writer);

    CLEANUP(fd_close) int file = openat(unit_directory(), "sb-1", O_WRONLY | O_CLOEXEC);
    assert_ok(ftruncate(file, 32 * KIB));
    assert_ok(address_map_find(&reader, 5, &found));
    assert_int_equal(address_map_find(&reader, 499, &found), -ENOENT);
    for (uint32_t address = 0; address < 500; address++)
        assert_ok(address_map_bind(&writer, address, &name, ADDRESS_USE_INSPECTED));
    assert_ok(address_map_find(&reader, 499, &found));
}

TEST(a_restarted_writer_may_read_before_it_writes)
{
    CLEANUP(address_map_close) struct address_map map = {unit_directory(), "sb-1", .file = NULL};
    struct hostname name = name_for(1);

    assert_ok(address_map_bind(&map, 1, &name, ADDRESS_USE_INSPECTED));
    address_map_close(&map);
    assert_ok(address_map_find(&map, 1, &name));
    assert_ok(address_map_bind(&map, 2, &name, ADDRESS_USE_INSPECTED));
}
