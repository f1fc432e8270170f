/* Shared by the evaluator's own files. Other code includes decide.h. */
#pragma once

#include "lib/policy/eval/decide.h"
#include "lib/policy/eval/match.h"

enum destination_class destination_classify(const struct hostname *name);

struct decision decision_from_match(const struct policy *policy, const struct rule_match *match);

/* Whether the layer's network.inspect covers a target, whatever its rules on requests say. */
bool layer_inspects_by_default(const struct eval_context *context, enum layer layer,
                               const struct match_candidates *candidates, unsigned port);

/* In observe mode, turns a denial into "would deny". Use it only on the sandbox's own layer. */
struct decision decision_apply_observe_mode(const struct eval_context *context,
                                            struct decision decision);

/* Sets `unlisted` if the denied target is a registry, even if the policy has no `packages` yet. */
struct decision decision_add_registry_hint(const struct eval_context *context,
                                           const struct authority *target,
                                           struct decision decision);
