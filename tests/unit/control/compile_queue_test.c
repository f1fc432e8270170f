#include "control/policy/compile_queue.h"

#include "tests/unit/unit.h"

enum {
    ENTRIES_MAX = 16
};

/*
 * A letter queues for that tenant, and '!' for the operator. '.' takes an entry and prints its
 * number.
 */
static void run_script(struct slice script, struct buffer *out)
{
    struct compile_queue_entry entries[ENTRIES_MAX] = {0}, *unused = entries;
    struct compile_queue queue = {0};

    for (size_t i = 0; i < script.size; i++) {
        const char step[] = {script.data[i], '\0'};
        if (step[0] != '.') {
            compile_queue_add(&queue, unused++, step[0] == '!' ? "" : step, 1);
            continue;
        }

        const struct compile_queue_entry *taken = compile_queue_take(&queue);
        buffer_add_integer(out, taken ? (uint64_t)('0' + (taken - entries)) : '-', 1);
    }
}

TEST(the_operator_goes_first_and_tenants_are_served_round_robin)
{
    static const struct example examples[] = {
        {"aaa....", "012-"},     {"aa!!....", "2301"},          {"aaabbc......", "035142"},
        {"aaaa..b...", "01243"}, {"aaaa..bbb.....", "0124356"}, {"aa.!.b..", "0213"},
    };
    assert_examples(run_script, examples);
}

TEST(the_operator_promotes_an_entry_that_a_tenant_queued)
{
    struct compile_queue_entry first = {0}, second = {0};
    struct compile_queue queue = {0};

    compile_queue_add(&queue, &first, "a", 1);
    compile_queue_add(&queue, &second, "a", 1);
    compile_queue_add(&queue, &second, "", 1);
    assert_ptr_equal(compile_queue_take(&queue), &second);
    assert_true(compile_queue_contains(&first) && !compile_queue_contains(&second));
    assert_ptr_equal(compile_queue_take(&queue), &first);
    assert_null(compile_queue_take(&queue));
}

TEST(one_tenant_fills_only_its_own_share)
{
    static const char *const tenants[] = {"a", "b", "c", "d"};
    struct compile_queue_entry entries[ARRAY_SIZE(tenants)] = {0};
    struct compile_queue queue = {0};

    for (size_t i = 0; i < ARRAY_SIZE(tenants); i++) {
        assert_false(compile_queue_is_full(&queue, tenants[i]));
        compile_queue_add(&queue, &entries[i], tenants[i], 64 * MIB);
        assert_true(compile_queue_is_full(&queue, tenants[i]));
    }
    assert_true(compile_queue_is_full(&queue, "e"));
    assert_false(compile_queue_is_full(&queue, ""));
    compile_queue_take(&queue);
    assert_false(compile_queue_is_full(&queue, "a"));
}
