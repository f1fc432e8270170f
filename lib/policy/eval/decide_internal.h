/* What the files of the evaluator share. Others include decide.h. */
#pragma once

#include "lib/policy/decide.h"
#include "lib/policy/eval/match.h"

enum place decide_place(const struct name *name);

struct decision decision_from_match(const struct policy *policy, const struct match *match);

/* For a denial by the sandbox's own rules, which is all that observe mode relaxes. */
struct decision decision_observe(const struct judge *judge, struct decision decision);

bool judge_governs_packages(const struct judge *judge);

/* Whoever is denied a registry's host wants --packages, also under a policy that has none yet. */
struct decision decision_note_unlisted(const struct judge *judge, const struct authority *target,
                                       struct decision decision);
