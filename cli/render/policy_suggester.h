/* From one sandbox's records to the smallest readable policy under which it would have run. */
#pragma once

#include "lib/base/json.h"
#include "lib/net/guard.h"

struct policy_suggester {
    const struct guard *guard;
    json_t *hosts;                /* by name or address: {tcp, udp: sets of ports, private} */
    json_t *registries, *remarks; /* sets */
};

void suggester_init(struct policy_suggester *suggester, const struct guard *guard);
void suggester_release(struct policy_suggester *suggester);
void suggester_add_record(struct policy_suggester *suggester, const json_t *record);

/* As policy_describe() gives, with `review`: what was left out, and why. */
json_t *suggester_build_policy(const struct policy_suggester *suggester);
