/* Any text is a valid policy or an error. A valid policy decides lookups and connections alike. */
#include "lib/policy/compile/compile.h"
#include "lib/policy/eval/decide.h"
#include "tests/fuzz/fuzz.h"

static void fuzz_one(struct slice input)
{
    static const struct address_filter address_filter;
    static const struct registries registries;
    CLEANUP(json_release) json_t *source = json_pack("{ss%}", "text", input.data, input.size);
    CLEANUP(free_pointer) struct policy *policy = NULL;
    struct error error = {0};
    struct authority target;
    enum address_use use;

    if (!source || policy_compile(source, NULL, &policy, &error) < 0) {
        INVARIANT(!source || error.text[0]);
        return;
    }
    INVARIANT(policy_from_block((struct slice){(const char *)policy, policy_size(policy)}));
    INVARIANT(authority_parse(SLICE("a.ok.test:443"), &target) == 0);

    const struct eval_context policy_context = {
        {policy}, &address_filter, &registries, .udp = false};
    if (decide_connection(&policy_context, &target).verdict == VERDICT_ALLOW)
        INVARIANT(decide_lookup(&policy_context, &target.name, &use).verdict == VERDICT_ALLOW);
}
