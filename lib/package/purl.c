#include "lib/package/purl.h"

#include <errno.h>

#include "lib/net/authority.h"

static struct slice without_slashes(struct slice text)
{
    while (slice_strip_prefix(&text, "/") || slice_strip_suffix(&text, "/"))
        continue;
    return text;
}

static void decode(struct slice *part, struct buffer *storage)
{
    char *room = buffer_reserve(storage, part->size + 1);

    if (!room || url_decode(*part, room, part->size + 1) < 0) {
        storage->failed = true;
        return;
    }
    *part = slice_of(room);
    buffer_commit(storage, part->size);
}

static int read_qualifiers(struct slice rest, struct purl *purl, struct buffer *storage)
{
    for (struct slice pair; slice_next(&rest, '&', &pair);) {
        struct purl_qualifier *next = &purl->qualifiers[purl->qualifier_count];
        if (purl->qualifier_count == PURL_QUALIFIERS_MAX ||
            !slice_cut(pair, '=', &next->key, &next->value) ||
            !slice_is_alphanumeric_or(next->key, "._-"))
            return -EINVAL;
        decode(&next->key, storage);
        decode(&next->value, storage);
        purl->qualifier_count += next->value.size > 0;
    }
    return 0;
}

int purl_parse(struct slice text, struct purl *purl, char storage[PURL_MAX])
{
    struct buffer room = {
        .storage = storage, .capacity = PURL_MAX, .limit = PURL_MAX, .borrowed = true};
    struct slice type = {0}, qualifiers = {0};

    storage[0] = '\0';
    *purl = (struct purl){0};
    slice_cut_last(text, '#', &text, &purl->subpath);
    slice_cut_last(text, '?', &text, &qualifiers);
    if (!slice_strip_prefix_nocase(&text, "pkg:") ||
        !slice_cut(without_slashes(text), '/', &type, &purl->name) || ecosystem_find(type) < 0)
        return -EINVAL;
    purl->ecosystem = (enum ecosystem)ecosystem_find(type);
    purl->subpath = without_slashes(purl->subpath);
    slice_cut_last(purl->name, '/', &purl->name_space, &purl->name);
    slice_cut_last(purl->name, '@', &purl->name, &purl->version);
    decode(&purl->name_space, &room);
    decode(&purl->name, &room);
    decode(&purl->version, &room);
    decode(&purl->subpath, &room);
    return read_qualifiers(qualifiers, purl, &room) < 0 || room.failed || purl->name.size == 0
               ? -EINVAL
               : 0;
}

static void add_lowered(struct buffer *out, struct slice text, bool underscore_is_hyphen)
{
    for (size_t i = 0; i < text.size; i++) {
        const char c =
            underscore_is_hyphen && text.data[i] == '_' ? '-' : ascii_lower(text.data[i]);
        url_encode(out, SLICE_OF_OBJECT(c), "");
    }
}

static int compare_keys(const void *a, const void *b)
{
    return words_compare(((const struct purl_qualifier *)a)->key,
                         ((const struct purl_qualifier *)b)->key);
}

void purl_format(const struct purl *purl, struct buffer *out)
{
    const struct ecosystem_descriptor *descriptor = ecosystem_describe(purl->ecosystem);
    struct purl sorted = *purl;

    buffer_add_text(out, "pkg:");
    buffer_add_text(out, descriptor->purl_type);
    buffer_add_text(out, purl->name_space.size > 0 ? "/" : "");
    if (descriptor->purl_is_lower_case)
        add_lowered(out, purl->name_space, false);
    else
        url_encode(out, purl->name_space, ":/");
    buffer_add_text(out, "/");
    if (descriptor->purl_is_lower_case)
        add_lowered(out, purl->name, descriptor->purl_underscore_is_hyphen);
    else
        url_encode(out, purl->name, ":");
    buffer_add_text(out, purl->version.size > 0 ? "@" : "");
    url_encode(out, purl->version, ":");
    qsort(sorted.qualifiers, sorted.qualifier_count, sizeof(sorted.qualifiers[0]), compare_keys);
    for (size_t i = 0; i < sorted.qualifier_count; i++) {
        buffer_add_text(out, i == 0 ? "?" : "&");
        add_lowered(out, sorted.qualifiers[i].key, false);
        buffer_add_text(out, "=");
        url_encode(out, sorted.qualifiers[i].value, ":");
    }
    buffer_add_text(out, purl->subpath.size > 0 ? "#" : "");
    url_encode(out, purl->subpath, ":/");
}

static char namespace_separator(enum ecosystem ecosystem)
{
    return ecosystem_describe(ecosystem)->names_have_group ? ':' : '/';
}

struct purl purl_for(enum ecosystem ecosystem, struct slice name, struct slice version)
{
    struct purl purl = {ecosystem, .name = name, .version = version};

    slice_cut_last(name, namespace_separator(ecosystem), &purl.name_space, &purl.name);
    if (ecosystem_describe(ecosystem)->purl_has_no_namespace) {
        purl.name_space = SLICE("");
        purl_qualify(&purl, PURL_REPOSITORY, name);
    }
    return purl;
}

static struct slice find_qualifier(const struct purl *purl, const char *key)
{
    for (size_t i = 0; i < purl->qualifier_count; i++)
        if (slice_is_nocase(purl->qualifiers[i].key, key))
            return purl->qualifiers[i].value;
    return SLICE("");
}

struct package_name purl_package_name(const struct purl *purl)
{
    struct slice repository = find_qualifier(purl, PURL_REPOSITORY);
    struct package_name name;

    slice_strip_prefix(&repository, "https://");
    if (ecosystem_describe(purl->ecosystem)->purl_has_no_namespace && repository.size > 0)
        TEXT_COPY(name.text, package_name_without_host(repository));
    else if (purl->name_space.size == 0 || ecosystem_describe(purl->ecosystem)->purl_default_vendor)
        TEXT_COPY(name.text, purl->name);
    else
        TEXT_FORMAT(name.text, "%.*s%c%.*s", SLICE_ARGS(purl->name_space),
                    namespace_separator(purl->ecosystem), SLICE_ARGS(purl->name));
    return name;
}

void purl_qualify(struct purl *purl, const char *key, struct slice value)
{
    INVARIANT(purl->qualifier_count < PURL_QUALIFIERS_MAX);
    if (value.size > 0)
        purl->qualifiers[purl->qualifier_count++] = (struct purl_qualifier){slice_of(key), value};
}
