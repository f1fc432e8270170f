/* From one sandbox's records to the smallest readable policy under which it would have run. */
#pragma once

#include "lib/base/json.h"
#include "lib/net/guard.h"

struct survey {
    const struct guard *guard;
    json_t *hosts;                /* by name or address: {tcp, udp: sets of ports, private} */
    json_t *registries, *remarks; /* sets */
};

void survey_init(struct survey *survey, const struct guard *guard);
void survey_release(struct survey *survey);
void survey_note(struct survey *survey, const json_t *record);

/* As policy_describe() gives, with `review`: what was left out, and why. */
json_t *survey_suggest(const struct survey *survey);
