/* The evaluator's part for packages. Like the rest it is pure, and it is safe on any thread. */
#pragma once

#include "lib/package/advisory.h"
#include "lib/policy/decide.h"

struct package_judge {
    const struct policy *layers[LAYER_COUNT];
    uint64_t now_us;
    struct slice advisories; /* the table of the package's feed */
    uint64_t advisories_us;  /* when that was last known to be current; 0 if there is none */
};

struct package_decision {
    enum verdict verdict;
    enum reason reason;
    bool needs_file;   /* only the file itself can show whether it has a pinned hash */
    uint64_t until_us; /* when the passing of time may change it */
    char rule[320], detail[160];
};

/* With no version, it asks whether any version could pass. */
void decide_package(const struct package_judge *context, const struct package *package,
                    struct package_decision *decision);

/* What the layers ask for between them. */
struct package_demands {
    bool has_rules, offline, needs_advisories, needs_age;
    uint64_t file_size_max, total_size_max;
};

struct package_demands package_demands(const struct policy *const layers[LAYER_COUNT]);
