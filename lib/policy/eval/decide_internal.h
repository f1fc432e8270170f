/* What the files of the evaluator share. Others include decide.h. */
#pragma once

#include "lib/policy/decide.h"
#include "lib/policy/eval/match.h"

enum place destination_classify(const struct name *name);

struct decision decision_from_match(const struct policy *policy, const struct rule_match *match);

/* For a denial by the sandbox's own rules, which is all that observe mode relaxes. */
struct decision decision_apply_observe_mode(const struct judge *context, struct decision decision);

bool eval_governs_packages(const struct judge *context);

/* Whoever is denied a registry's host wants --packages, also under a policy that has none yet. */
struct decision decision_add_registry_hint(const struct judge *context,
                                           const struct authority *target,
                                           struct decision decision);
