/* The equations of the CVSS 3.1 specification, section 7. */
#include "pkgcache/index/osv.h"

static char metric(struct slice vector, const char *name, const char *name_in_4)
{
    for (struct slice pair, key, value; slice_next(&vector, '/', &pair);)
        if (slice_cut(pair, ':', &key, &value) && value.size == 1 &&
            (slice_is(key, name) || slice_is(key, name_in_4)))
            return value.data[0];
    return '?';
}

/* Returns the weight for `letter`. A letter that is not in `letters` gets the last weight. */
static double weight_of(char letter, const char *letters, const double *weights)
{
    while (letters[1] && letters[0] != letter) {
        letters++;
        weights++;
    }
    return *weights;
}

static double one_minus_impact(struct slice vector, const char *name, const char *name_in_4)
{
    return 1 - weight_of(metric(vector, name, name_in_4), "HLN", (const double[]){0.56, 0.22, 0});
}

static double find_impact(struct slice vector, bool scope_changed)
{
    const double base =
        1 - one_minus_impact(vector, "C", "VC") * one_minus_impact(vector, "I", "VI") *
                one_minus_impact(vector, "A", "VA") * one_minus_impact(vector, "SC", "SC") *
                one_minus_impact(vector, "SI", "SI") * one_minus_impact(vector, "SA", "SA");
    double power = 1;

    for (int i = 0; i < 15; i++)
        power *= MIN(base, 0.915) - 0.02;
    return scope_changed ? 7.52 * (MIN(base, 0.915) - 0.029) - 3.25 * power : 6.42 * base;
}

static double find_exploitability(struct slice vector, bool scope_changed)
{
    const bool is_hard = metric(vector, "AC", "AC") == 'H' || metric(vector, "AT", "AT") == 'P';

    return 8.22 *
           weight_of(metric(vector, "AV", "AV"), "PLAN", (const double[]){0.2, 0.55, 0.62, 0.85}) *
           (is_hard ? 0.44 : 0.77) *
           weight_of(
               metric(vector, "PR", "PR"), "HLN",
               (const double[]){scope_changed ? 0.5 : 0.27, scope_changed ? 0.68 : 0.62, 0.85}) *
           (metric(vector, "UI", "UI") == 'N' ? 0.85 : 0.62);
}

enum severity cvss_rate(struct slice vector)
{
    const bool scope_changed =
        metric(vector, "S", "S") == 'C' || one_minus_impact(vector, "SC", "SC") *
                                                   one_minus_impact(vector, "SI", "SI") *
                                                   one_minus_impact(vector, "SA", "SA") <
                                               1;
    const double impact = find_impact(vector, scope_changed);
    const double score =
        (scope_changed ? 1.08 : 1) * (impact + find_exploitability(vector, scope_changed));

    if (!slice_starts_with(vector, "CVSS:3") && !slice_starts_with(vector, "CVSS:4"))
        return SEVERITY_NONE;
    /* The specification rounds a score up to one decimal, so 8.91 counts as 9.0. */
    if (impact <= 0 || score <= 3.9)
        return SEVERITY_LOW;
    if (score <= 6.9)
        return SEVERITY_MEDIUM;
    return score <= 8.9 ? SEVERITY_HIGH : SEVERITY_CRITICAL;
}
