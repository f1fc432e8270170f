#include "lib/policy/eval/decide.h"

#include "lib/policy/compile/compile.h"
#include "tests/unit/unit.h"

static const struct address_filter address_filter;
static const struct registries registries;

static struct policy *compile(json_t *source)
{
    struct policy *policy = NULL;
    struct error error;

    if (policy_compile(source, NULL, &policy, &error) < 0)
        fail_msg("%s", error.text);
    json_decref(source);
    return policy;
}

static struct authority target_of(struct slice text)
{
    struct authority target;

    assert_ok(authority_parse(text, &target));
    return target;
}

/* "POLICY | TARGET", or "POLICY | TARGET ADDRESS" for a name that resolved to that address. */
static void describe(struct slice input, struct buffer *out)
{
    struct slice text = {0}, asked = {0}, resolved;
    struct address address;

    assert_true(slice_cut(input, '|', &text, &input) && slice_next_word(&input, &asked));
    CLEANUP(free_pointer)
    struct policy *policy = compile(
        json_pack("{so}", "text", json_sprintf("network: {egress: {%.*s}}", SLICE_ARGS(text))));
    const struct eval_context context = {{policy}, &address_filter, &registries, .udp = false};
    const struct authority target = target_of(asked);
    struct decision decision = decide_connection(&context, &target);

    if (slice_next_word(&input, &resolved)) {
        assert_ok(address_parse(resolved, &address));
        decision = decide_resolved(&context, &decision, &address, target.port);
    }
    buffer_add_text(out, decision_allows(&decision) ? decision.asks ? "ask" : "allow"
                                                    : reason_describe(decision.reason)->code);
}

TEST(ask_ranks_between_deny_and_allow_and_opens_nothing_by_itself)
{
    static const struct example examples[] = {
        {"ask: a.test, allow: a.test | a.test:443", "ask"},
        {"ask: a.test, deny: 'a.test:443' | a.test:443", "denied_by_rule"},
        {"ask: '*.a.test', allow: b.a.test | b.a.test:443", "allow"},
        {"ask: b.a.test, allow: '*' | b.a.test:80", "ask"},
        {"ask: a.test | a.test:22", "not_allowed"},
        {"ask: a.test | a.test:443 10.0.0.1", "private_address"},
        {"ask: '*' | 169.254.169.254:80", "special_address"},
        {"ask: 10.0.0.0/8 | 10.0.0.1:443", "ask"},
        {"ask: [10.0.0.0/8, a.test] | a.test:443 10.0.0.1", "private_address"},
        {"ask: 10.0.0.0/8, allow: a.test | a.test:443 10.0.0.1", "private_address"},
        {"ask: 11.0.0.0/8, allow: a.test | a.test:443 11.0.0.1", "approval_needed"},
        {"ask: 11.0.0.0/8, allow: a.test | a.test:443 64:ff9b::b00:1", "private_address"},
    };
    assert_examples(describe, examples);
}

TEST(observe_mode_asks_for_no_approval_and_opens_no_private_address)
{
    CLEANUP(free_pointer)
    struct policy *policy =
        compile(json_pack("{ss s[ss]}", "mode", "observe", "ask", "a.test", "10.0.0.0/8"));
    const struct eval_context context = {{policy}, &address_filter, &registries, .udp = false};
    const struct authority name = target_of(SLICE("a.test:443")),
                           inner = target_of(SLICE("10.0.0.1:443"));

    assert_int_equal(decide_connection(&context, &name).verdict, VERDICT_WOULD_DENY);
    assert_int_equal(decide_connection(&context, &name).asks, 0);
    assert_int_equal(decide_connection(&context, &inner).reason, REASON_PRIVATE_ADDRESS);
}

TEST(private_and_special_addresses_need_an_explicit_rule)
{
    static const struct example examples[] = {
        {"allow: '*' | 11.0.0.1:443", "allow"},
        {"allow: '*' | 10.0.0.1:443", "private_address"},
        {"allow: '*' | 169.254.169.254:80", "special_address"},
        {"allow: 10.0.0.0/8 | 10.0.0.1:443", "allow"},
        {"allow: 169.254.0.0/16 | 169.254.169.254:80", "special_address"},
        {"allow: 0.0.0.0/0 | 127.0.0.1:80", "special_address"},
        {"allow: 169.254.169.254 | 169.254.169.254:80", "allow"},
        {"allow: a.test | a.test:443 11.0.0.1", "allow"},
        {"allow: a.test | a.test:443 10.0.0.1", "private_address"},
        {"allow: a.test | a.test:443 64:ff9b::a00:1", "private_address"},
        {"allow: [a.test, 10.0.0.0/8] | a.test:443 10.0.0.1", "allow"},
        {"allow: [a.test, '10.0.0.0/8:22'] | a.test:443 10.0.0.1", "private_address"},
        {"allow: [{host: a.test, private: true}] | a.test:443 10.0.0.1", "allow"},
        {"allow: [{host: a.test, private: true}] | a.test:443 169.254.169.254", "special_address"},
        {"allow: a.test, deny: 11.0.0.0/8 | a.test:443 11.0.0.1", "denied_by_rule"},
        {"allow: a.test, deny: 11.0.0.0/8 | a.test:443 64:ff9b::b00:1", "denied_by_rule"},
    };
    assert_examples(describe, examples);
}

TEST(the_most_specific_rule_wins_and_a_tie_denies)
{
    static const struct example examples[] = {
        {"allow: a.test, deny: a.test | a.test:443", "denied_by_rule"},
        {"allow: 'a.test:443', deny: a.test | a.test:443", "allow"},
        {"allow: a.test, deny: 'a.test:80' | a.test:80", "denied_by_rule"},
        {"allow: x.a.test, deny: '*.a.test:443' | x.a.test:443", "allow"},
        {"allow: '*.a.test', deny: '*.x.a.test' | y.x.a.test:443", "denied_by_rule"},
        {"allow: 11.0.0.0/24, deny: 11.0.0.0/8 | 11.0.0.1:443", "allow"},
        {"allow: 11.0.0.0/8, deny: 11.0.0.0/24 | 11.0.0.1:443", "denied_by_rule"},
        {"allow: a.test | a.test:8080", "not_allowed"},
    };
    assert_examples(describe, examples);
}

/*
 * "POLICY | CEILING | TARGET". Each policy is the inside of `egress`; the first may start with
 * "observe".
 */
static void describe_layered(struct slice input, struct buffer *out)
{
    struct slice own = {0}, above = {0};

    assert_true(slice_cut(input, '|', &own, &input) && slice_cut(input, '|', &above, &input));

    bool observes = slice_strip_prefix(&own, "observe");
    CLEANUP(free_pointer)
    struct policy *policy = compile(
        json_pack("{so ss}", "text", json_sprintf("network: {egress: {%.*s}}", SLICE_ARGS(own)),
                  "mode", observes ? "observe" : "enforce"));
    CLEANUP(free_pointer)
    struct policy *ceiling = compile(json_pack(
        "{so}", "text",
        slice_trim(above).size ? json_sprintf("network: {egress: {%.*s}}", SLICE_ARGS(above))
                               : json_string("")));
    const struct authority target = target_of(slice_trim(input));
    struct decision decision = decide_connection(
        &(struct eval_context){{policy, ceiling}, &address_filter, &registries, .udp = false},
        &target);

    buffer_add_text(out, decision_allows(&decision) ? verdict_name(decision.verdict)
                                                    : reason_describe(decision.reason)->code);
}

TEST(observe_mode_relaxes_neither_the_address_filter_nor_a_ceiling)
{
    static const struct example examples[] = {
        {"observe | | a.test:22", "would_deny"},
        {"observe deny: a.test | | a.test:443", "would_deny"},
        {"observe | | 10.0.0.1:443", "private_address"},
        {"observe | | 169.254.169.254:80", "special_address"},
        {"observe deny: 169.254.0.0/16 | | 169.254.169.254:80", "special_address"},
        {"observe | | host.postern.internal:22", "not_allowed"},
        {"observe | allow: b.test | a.test:443", "denied_by_ceiling"},
        {"allow: a.test | | a.test:443", "allow"},
        {"allow: a.test | deny: b.test | a.test:443", "allow"},
        {"allow: a.test | allow: [] | a.test:443", "denied_by_ceiling"},
        {"allow: x.a.test | deny: .a.test | x.a.test:443", "denied_by_ceiling"},
        {"allow: b.test | allow: a.test | a.test:443", "not_allowed"},
        {"allow: 169.254.169.254 | allow: '*' | 169.254.169.254:80", "denied_by_ceiling"},
    };
    assert_examples(describe_layered, examples);
}

static const char *const hosts[] = {"a.test", "b.a.test", "c.b.a.test", "ba.test", "d.test"};
static const uint16_t ports[] = {22, 80, 443, 444};

/* Makes two sources with the same random rules, in opposite orders. */
static void make_sources(json_t *sources[2])
{
    static const char *const prefixes[] = {"", "", ".", "*."};
    static const char *const suffixes[] = {"", "", ":22", ":443", ":80-444", ":*"};

    for (size_t i = 0; i < 2; i++)
        sources[i] = json_pack("{s[] s[]}", "allow", "deny");
    for (uint32_t count = unit_random(8); count > 0; count--) {
        const char *list = unit_random(3) ? "allow" : "deny";
        bool is_star = unit_random(8) == 0;
        json_t *rule = json_sprintf("%s%s%s", is_star ? "*" : UNIT_PICK(prefixes),
                                    is_star ? "" : UNIT_PICK(hosts), UNIT_PICK(suffixes));
        json_array_append(json_object_get(sources[0], list), rule);
        json_array_insert_new(json_object_get(sources[1], list), 0, rule);
    }
}

static void make_policies(struct policy *policies[2])
{
    json_t *sources[2];

    make_sources(sources);
    for (size_t i = 0; i < 2; i++)
        policies[i] = compile(sources[i]);
}

TEST(order_never_matters_and_dns_agrees_with_connections)
{
    static const uint16_t every_class[] = {1, 22, 23, 80, 81, 443, 444, 445};
    size_t allowed = 0, rounds = 2000;

    for (size_t round = 0; round < rounds; round++) {
        struct policy *policies[2];
        make_policies(policies);

        const struct eval_context one = {{policies[0]}, &address_filter, &registries, .udp = false},
                                  other = {
                                      {policies[1]}, &address_filter, &registries, .udp = false};
        struct authority target = target_of(slice_of(UNIT_PICK(hosts)));
        bool on_any_port = false;
        enum address_use use;
        target.port = UNIT_PICK(ports);
        assert_int_equal(decide_connection(&one, &target).reason,
                         decide_connection(&other, &target).reason);
        for (size_t i = 0; i < ARRAY_SIZE(every_class); i++) {
            target.port = every_class[i];
            on_any_port |= decide_connection(&one, &target).verdict == VERDICT_ALLOW;
        }
        assert_int_equal(decide_lookup(&one, &target.name, &use).verdict == VERDICT_ALLOW,
                         on_any_port);
        allowed += on_any_port;
        free(policies[0]);
        free(policies[1]);
    }
    assert_in_range(allowed, rounds / 4, rounds * 3 / 4);
}

TEST(a_ceiling_lets_through_exactly_what_both_allow)
{
    size_t allowed = 0;

    for (size_t round = 0; round < 2000; round++) {
        struct policy *own[2], *above[2];
        make_policies(own);
        make_policies(above);

        const struct eval_context contexts[] = {
            {{own[0]}, &address_filter, &registries, .udp = false},
            {{above[0]}, &address_filter, &registries, .udp = false},
            {{own[0], NULL, above[0]}, &address_filter, &registries, .udp = false}};
        struct authority target = target_of(slice_of(UNIT_PICK(hosts)));
        bool passes[ARRAY_SIZE(contexts)];
        enum address_use use;
        target.port = UNIT_PICK(ports);
        for (size_t i = 0; i < ARRAY_SIZE(contexts); i++)
            passes[i] = decide_connection(&contexts[i], &target).verdict == VERDICT_ALLOW;
        if (above[0]->is_allowlist)
            assert_int_equal(passes[2], passes[0] && passes[1]);
        assert_true(!passes[2] ||
                    (passes[0] &&
                     decide_lookup(&contexts[2], &target.name, &use).verdict == VERDICT_ALLOW));
        allowed += passes[2];
        for (size_t i = 0; i < 2; i++) {
            free(own[i]);
            free(above[i]);
        }
    }
    assert_true(allowed > 50);
}

/* A naive model of docs/policy.md: returns how specific the rule is, or 0 if it does not match. */
static uint64_t specificity_of(struct slice rule, bool allows, struct slice host, uint16_t port)
{
    struct slice span = SLICE("*"), low, high;
    uint64_t first = 1, last = UINT16_MAX;
    const bool has_ports = slice_cut(rule, ':', &rule, &span);

    low = high = span;
    slice_cut(span, '-', &low, &high);
    if (!slice_is(span, "*"))
        assert_ok(slice_to_number(low, 10, UINT16_MAX, &first) |
                  slice_to_number(high, 10, UINT16_MAX, &last));

    const bool is_web = allows && !has_ports, is_star = slice_strip_prefix(&rule, "*");
    const bool is_below = slice_starts_with(rule, ".") && host.size > rule.size &&
                          slice_equal(slice_skip(host, host.size - rule.size), rule);
    const bool is_exact = !is_star && slice_equal(rule, host);
    const bool is_top = !is_star && rule.data[0] == '.' && slice_equal(slice_skip(rule, 1), host);
    if ((is_web ? port != 80 && port != 443 : port < first || port > last) ||
        !(is_exact || is_top || is_below || rule.size == 0))
        return 0;
    return (is_exact ? 1000 : rule.size + 1) << 32 |
           (has_ports ? UINT16_MAX - 1 - (last - first) : 0) << 1 | !allows;
}

static bool model_allows(const json_t *source, struct slice host, uint16_t port)
{
    uint64_t best = 0;
    const json_t *rule;
    size_t i;

    for (int allows = 0; allows < 2; allows++)
        json_array_foreach(json_object_get(source, allows ? "allow" : "deny"), i, rule)
            best = MAX(best, specificity_of(json_slice(rule), allows, host, port));
    return best > 0 && best % 2 == 0;
}

TEST(the_evaluator_agrees_with_a_naive_model)
{
    size_t allowed = 0;

    for (size_t round = 0; round < 2000; round++) {
        json_t *sources[2];
        make_sources(sources);

        CLEANUP(free_pointer) struct policy *policy = compile(sources[1]);
        const struct eval_context context = {{policy}, &address_filter, &registries, .udp = false};
        for (size_t i = 0; i < ARRAY_SIZE(hosts) * ARRAY_SIZE(ports); i++) {
            struct authority target = target_of(slice_of(hosts[i / ARRAY_SIZE(ports)]));
            target.port = ports[i % ARRAY_SIZE(ports)];

            const bool expected =
                model_allows(sources[0], hostname_slice(&target.name), target.port);
            if ((decide_connection(&context, &target).verdict == VERDICT_ALLOW) != expected)
                fail_msg("%s under %s", authority_format(&target, 0).text,
                         json_dumps(sources[0], 0));
            allowed += expected;
        }
        json_decref(sources[0]);
    }
    assert_true(allowed > 5000);
}
