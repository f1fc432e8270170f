/*
 * `postern cache warm`: fetches every package that a lockfile pins, several at a time. No policy
 * applies here; the rules are evaluated when a guest asks for the file.
 */
#include "pkgcache/admin/task.h"
#include "pkgcache/request/request.h"

enum {
    AT_ONCE = 12
};

struct warming_slot {
    struct warming warming;
    struct chore *chore;
};

struct warmth {
    struct buffer parsed;
    struct slice rest;
    enum ecosystem ecosystem;
    char registry[REGISTRY_WORD_MAX]; /* empty until the pins have been parsed */
    struct warming_slot slots[AT_ONCE];
    uint64_t total, failed;
};

static int parse(struct chore *chore)
{
    struct warmth *warmth = chore->state;

    warmth->parsed = BUFFER_UP_TO(LOCKFILE_SIZE_MAX);
    return lockfile_parse(json_text(chore->wishes, "file"),
                          json_slice(json_object_get(chore->wishes, "text")), &warmth->parsed,
                          &chore->error);
}

static int begin(struct chore *chore, struct warmth *warmth)
{
    const json_t *pins = json_object_get(chore->wishes, "pins");
    struct pin pin;

    if (!pins && !json_object_get(chore->wishes, "file"))
        return FAIL(&chore->error, -EINVAL, "give a lockfile's name in 'file', and its 'text'");
    if (!pins && buffer_size(&warmth->parsed) == 0)
        return chore_offload(chore, parse);
    warmth->rest = pins ? json_slice(pins) : buffer_slice(&warmth->parsed);

    int status = pins_take_ecosystem(&warmth->rest);
    warmth->ecosystem = (enum ecosystem)MAX(status, 0);
    for (struct slice rest = warmth->rest;
         status >= 0 && (status = pins_next(&rest, warmth->ecosystem, &pin)) > 0;)
        warmth->total++;
    if (status < 0)
        return FAIL(&chore->error, -EINVAL, "'pins' is not a list of pins");

    const char *type = ecosystem_describe(warmth->ecosystem)->name;
    const char *name = json_text(chore->wishes, "registry");
    const struct registry *registry =
        registries_find(&cache_config(chore->cache)->registries, slice_of(name[0] ? name : type));
    if (!registry || registry->ecosystem != warmth->ecosystem)
        return FAIL(&chore->error, -EINVAL, "the config has no registry '%.40s' of the type %s",
                    name[0] ? name : type, type);
    TEXT_COPY(warmth->registry, slice_of(registry->name));
    return CHORE_GOES_ON;
}

static void on_warmed(struct warming *warming, const struct error *error)
{
    struct chore *chore = CONTAINER_OF(warming, struct warming_slot, warming)->chore;
    struct warmth *warmth = chore->state;
    const struct purl purl = purl_for(warmth->ecosystem, warming->pin.name, warming->pin.version);
    const struct reason_facts *reason = error->reason ? reason_describe(error->reason) : NULL;
    char storage[2 * PURL_MAX];
    struct buffer text = BUFFER_IN(storage);

    purl_format(&purl, &text);
    warmth->failed += reason != NULL;
    chore_say(chore,
              json_pack("{ss* sI ss* so*}", "purl", buffer_text(&text), "of",
                        (json_int_t)warmth->total, "reason", reason ? reason->code : NULL, "detail",
                        reason ? json_sprintf("%s%s%s", reason->meaning, error->text[0] ? ": " : "",
                                              error->text)
                               : NULL));
    chore_resume(chore);
}

static int step(struct chore *chore)
{
    struct warmth *warmth = chore->state;
    size_t busy = 0;

    if (!warmth->registry[0])
        return begin(chore, warmth);
    for (struct warming_slot *slot = warmth->slots; slot < warmth->slots + AT_ONCE; slot++) {
        struct warming *warming = &slot->warming;
        if (!warming->request && pins_next(&warmth->rest, warmth->ecosystem, &warming->pin) > 0) {
            slot->chore = chore;
            warming->done = on_warmed;
            TEXT_COPY(warming->registry, slice_of(warmth->registry));
            request_warm(chore->cache, warming);
        }
        busy += warming->request != NULL;
    }
    if (busy == 0 && warmth->rest.size == 0)
        return chore_finish(chore, json_pack("{sI sI}", "packages", (json_int_t)warmth->total,
                                             "failed", (json_int_t)warmth->failed));
    return busy < AT_ONCE && warmth->rest.size > 0 ? CHORE_GOES_ON : CHORE_WAITS;
}

static void release(struct chore *chore)
{
    struct warmth *warmth = chore->state;

    for (size_t i = 0; i < AT_ONCE; i++)
        request_stop_warming(&warmth->slots[i].warming);
    buffer_free(&warmth->parsed);
}

const struct chore_calls chore_warm = {"warm", "file text pins registry", sizeof(struct warmth),
                                       step, release};
