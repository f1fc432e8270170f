/* bench-decide RULES TARGETS: prints the nanoseconds of CPU that one decision takes. */
#include "lib/policy/eval/decide.h"

#include <stdio.h>
#include <time.h>

#include "lib/base/text.h"
#include "lib/policy/compile/compile.h"

enum {
    DECISIONS = 4000000
};

/* Exact names and wildcards in turn. */
static struct policy *make_policy(uint64_t rules)
{
    CLEANUP(json_release) json_t *source = json_pack("{s[]}", "allow");
    struct policy *policy = NULL;
    struct error error;

    for (unsigned i = 0; i < rules; i++)
        json_array_append_new(json_object_get(source, "allow"),
                              json_sprintf("%s.site%06u.test:443", i % 2 ? "*" : "api", i));
    INVARIANT(policy_compile(source, NULL, &policy, &error) == 0);
    return policy;
}

int main(int argc, char **argv)
{
    static const struct address_filter address_filter;
    static const struct registries registries;
    static struct authority targets[100000];
    uint64_t rules, count, allowed = 0;
    char text[64];

    if (argc != 3 || slice_to_number(slice_of(argv[1]), 10, POLICY_RULES_MAX, &rules) < 0 ||
        rules == 0 || slice_to_number(slice_of(argv[2]), 10, ARRAY_SIZE(targets), &count) < 0 ||
        count == 0 || count % 2)
        return EXIT_FAILURE;

    CLEANUP(free_pointer) struct policy *policy = make_policy(rules);
    const struct eval_context policy_context = {
        {policy}, &address_filter, &registries, .udp = false};
    for (unsigned i = 0; i < count; i++) {
        TEXT_FORMAT(text, "api.%s%06u.test:443", i % 2 ? "site" : "none",
                    (unsigned)(i / 2 * 7919ULL % rules));
        INVARIANT(authority_parse(slice_of(text), &targets[i]) == 0);
    }

    clock_t began = clock();
    for (size_t i = 0; i < DECISIONS; i++)
        allowed += decide_connection(&policy_context, &targets[i % count]).verdict == VERDICT_ALLOW;
    INVARIANT(allowed == DECISIONS / 2);
    printf("%f\n", (double)(clock() - began) / CLOCKS_PER_SEC * 1e9 / DECISIONS);
    return 0;
}
