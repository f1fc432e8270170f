#include "control/policy/compile_queue.h"

#include "tests/unit/unit.h"

enum {
    ENTRIES_MAX = 16
};

/* A letter adds for that tenant and '!' for the operator; '.' takes one, and tells its number. */
static void follow(struct slice script, struct buffer *out)
{
    struct backlog_entry entries[ENTRIES_MAX] = {0}, *unused = entries;
    struct backlog backlog = {0};

    for (size_t i = 0; i < script.size; i++) {
        const char step[] = {script.data[i], '\0'};
        if (step[0] != '.') {
            backlog_add(&backlog, unused++, step[0] == '!' ? "" : step, 1);
            continue;
        }

        const struct backlog_entry *taken = backlog_take(&backlog);
        buffer_add_integer(out, taken ? (uint64_t)('0' + (taken - entries)) : '-', 1);
    }
}

TEST(the_operator_goes_first_and_tenants_take_turns)
{
    static const struct example examples[] = {
        {"aaa....", "012-"},     {"aa!!....", "2301"},          {"aaabbc......", "035142"},
        {"aaaa..b...", "01243"}, {"aaaa..bbb.....", "0124356"}, {"aa.!.b..", "0213"},
    };
    assert_examples(follow, examples);
}

TEST(the_operator_takes_over_what_a_tenant_asked_for_first)
{
    struct backlog_entry first = {0}, second = {0};
    struct backlog backlog = {0};

    backlog_add(&backlog, &first, "a", 1);
    backlog_add(&backlog, &second, "a", 1);
    backlog_add(&backlog, &second, "", 1);
    assert_ptr_equal(backlog_take(&backlog), &second);
    assert_true(backlog_holds(&first) && !backlog_holds(&second));
    assert_ptr_equal(backlog_take(&backlog), &first);
    assert_null(backlog_take(&backlog));
}

TEST(one_tenant_fills_only_its_own_share)
{
    static const char *const tenants[] = {"a", "b", "c", "d"};
    struct backlog_entry entries[ARRAY_SIZE(tenants)] = {0};
    struct backlog backlog = {0};

    for (size_t i = 0; i < ARRAY_SIZE(tenants); i++) {
        assert_false(backlog_is_full(&backlog, tenants[i]));
        backlog_add(&backlog, &entries[i], tenants[i], 64 * MIB);
        assert_true(backlog_is_full(&backlog, tenants[i]));
    }
    assert_true(backlog_is_full(&backlog, "e"));
    assert_false(backlog_is_full(&backlog, ""));
    backlog_take(&backlog);
    assert_false(backlog_is_full(&backlog, "a"));
}
