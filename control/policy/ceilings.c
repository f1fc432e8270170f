#include "control/policy/ceilings.h"

#include "control/db/policies.h"
#include "control/policy/store.h"

static struct policy_ceiling *find_entry(const struct policy_ceilings *ceilings, const char *tenant)
{
    LIST_EACH(link, &ceilings->all)
        if (slice_is_nocase(slice_of(tenant), ceiling_of(link)->tenant))
            return ceiling_of(link);
    return NULL;
}

struct policy_ceiling *ceilings_ensure(struct policy_ceilings *ceilings, const char *tenant)
{
    struct policy_ceiling *ceiling = find_entry(ceilings, tenant);

    if (!ceiling && (ceiling = calloc(1, sizeof(*ceiling)))) {
        TEXT_COPY(ceiling->tenant, slice_of(tenant));
        list_append(&ceilings->all, &ceiling->link);
    }
    return ceiling;
}

const struct cached_policy *ceilings_find(const struct policy_ceilings *ceilings,
                                          const char *tenant)
{
    const struct policy_ceiling *ceiling = find_entry(ceilings, tenant);
    return ceiling ? ceiling->policy : NULL;
}

int ceilings_check(const struct policy_ceilings *ceilings, const char *tenant, struct error *error)
{
    const struct cached_policy *both[] = {ceilings_find(ceilings, ""),
                                          ceilings_find(ceilings, tenant)};

    for (size_t i = 0; i < ARRAY_SIZE(both); i++)
        if (both[i] && both[i]->broken)
            return FAIL(error, -EINVAL, "the ceiling is not valid, so it allows nothing: %s",
                        both[i]->error.text);
    return 0;
}

static void record_ceiling(struct control_process *process, const struct policy_ceiling *ceiling)
{
    struct record record;

    record_begin(&record, RECORD_POLICY, NULL);
    record_add_text(&record, FIELD_EVENT, "ceiling");
    record_add_text(&record, FIELD_POLICY,
                    ceiling->policy ? digest_format(&ceiling->policy->digest).text : NULL);
    record_add_text(&record, FIELD_DETAIL, ceiling->tenant);
    control_record_best_effort(process, &record);
}

bool ceiling_apply_next(struct policy_ceiling *ceiling, struct policy_cache *cache)
{
    struct cached_policy *before = ceiling->policy, *next = ceiling->next;
    struct error ignored;

    ceiling->next = NULL;
    if (before && next &&
        ((next->broken && !before->broken) ||
         digest_equal(&before->head.digest, &next->head.digest))) {
        cached_policy_release(&next);
        return false;
    }
    ceiling->policy = next;
    if (next && !next->broken && policy_store_save(next, &ignored) == 0)
        ignore_result(db_ceiling_put(cache->db, ceiling->tenant, &next->digest));
    record_ceiling(cache->process, ceiling);
    cached_policy_release(&before);
    if (!next) {
        list_remove(&ceiling->link);
        free(ceiling);
    }
    return true;
}
