#include "lib/package/selector.h"

#include "lib/formats/glob.h"
#include "lib/package/purl.h"

static int fill(struct package_selector *selector, enum ecosystem ecosystem, struct slice name,
                struct slice range, struct error *error)
{
    selector->ecosystem = ecosystem;
    selector->glob = ecosystem_normalise_glob(ecosystem, name);
    if (!selector->glob.text[0])
        return FAIL(error, -EINVAL, "'%.*s' cannot be a name in %s; use * for any text",
                    SLICE_ARGS(name), ecosystem_describe(ecosystem)->name);
    if (ecosystem_describe(ecosystem)->names_have_group && !strpbrk(selector->glob.text, ":*"))
        return FAIL(error, -EINVAL, "write GROUP:ARTIFACT, or '%s:*' for a whole group",
                    selector->glob.text);
    if (ecosystem_describe(ecosystem)->names_may_have_host &&
        package_name_without_host(name).size < name.size)
        return FAIL(error, -EINVAL,
                    "write '%.*s', with no host: a rule holds wherever the package comes from",
                    SLICE_ARGS(package_name_without_host(name)));
    if (slice_starts_with(name, "@") && !strpbrk(selector->glob.text, "/*"))
        return FAIL(error, -EINVAL, "write '%s/*' for a whole scope", selector->glob.text);
    if (!TEXT_COPY(selector->range, slice_is(range, "*") ? SLICE("") : range))
        return FAIL(error, -EINVAL, "the range is longer than %d characters",
                    SELECTOR_RANGE_MAX - 1);
    return version_range_check(ecosystem, range, error);
}

static size_t name_length(enum ecosystem ecosystem, struct slice text)
{
    const struct ecosystem_descriptor *descriptor = ecosystem_describe(ecosystem);
    size_t size = slice_starts_with(text, "@"), colons = 0;

    /* A colon starts the version in GROUP:ARTIFACT:VERSION and in NAME:TAG. */
    for (; size < text.size && !strchr("@<>=!^~ [(", text.data[size]); size++)
        if (text.data[size] == ':' &&
            (descriptor->versions_are_digests || (descriptor->names_have_group && ++colons == 2)))
            break;
    return size;
}

static int parse_in(enum ecosystem ecosystem, struct slice text, struct package_selector *selector,
                    struct error *error)
{
    const struct slice name = slice_head(text, name_length(ecosystem, text));
    struct slice range = slice_trim(slice_skip(text, name.size));

    if ((slice_strip_prefix(&range, "@") || slice_strip_prefix(&range, ":")) && range.size == 0)
        return FAIL(error, -EINVAL, "'%.*s' lacks its version", SLICE_ARGS(text));
    /* Debian's own syntax for dependencies: openssl (<< 3.0) */
    if (ecosystem_describe(ecosystem)->range_may_be_parenthesised && slice_ends_with(range, ")") &&
        slice_strip_prefix(&range, "("))
        range.size--;
    return fill(selector, ecosystem, name, slice_trim(range), error);
}

static bool names_ecosystem(struct slice text)
{
    return slice_cut(text, ':', &text, NULL) &&
           (slice_is_nocase(text, "pkg") || ecosystem_find(slice_trim(text)) >= 0);
}

int selector_parse(struct slice text, struct package_selector *selector, struct error *error)
{
    struct slice word = {0}, rest = {0};
    char storage[PURL_MAX];
    struct purl purl;

    slice_cut(slice_trim(text), ':', &word, &rest);
    if (ecosystem_find(slice_trim(word)) >= 0)
        return parse_in((enum ecosystem)ecosystem_find(slice_trim(word)), slice_trim(rest),
                        selector, error);
    if (purl_parse(slice_trim(text), &purl, storage) == 0)
        return fill(selector, purl.ecosystem, slice_of(purl_package_name(&purl).text), purl.version,
                    error);
    return FAIL(error, -EINVAL,
                "'%.*s' must start with its ecosystem, as in npm:left-pad or pypi:requests<2.32; "
                "they are: " ECOSYSTEM_NAMES,
                SLICE_ARGS(slice_head(text, 200)));
}

bool selector_matches(const struct package_selector *selector, enum ecosystem ecosystem,
                      struct slice name, struct slice version)
{
    return selector->ecosystem == ecosystem &&
           glob_matches(slice_of(selector->glob.text),
                        slice_of(ecosystem_normalise(ecosystem, name).text)) &&
           (!selector->range[0] ||
            (version.size > 0 &&
             version_range_contains(ecosystem, slice_of(selector->range), version)));
}

int selector_check_query(struct slice query, struct error *error)
{
    struct package_selector selector;

    if (names_ecosystem(query))
        return selector_parse(query, &selector, error);
    for (enum ecosystem ecosystem = ECOSYSTEM_COUNT; ecosystem-- > 0;)
        if (parse_in(ecosystem, query, &selector, error) == 0)
            return 0;
    return -EINVAL;
}

/* Whether the purl has every qualifier that the query has, with the same value. */
static bool has_qualifiers(struct slice query, const struct purl *purl)
{
    char storage[PURL_MAX];
    struct purl wanted;
    size_t found = 0;

    if (purl_parse(query, &wanted, storage) < 0)
        return true;
    for (size_t i = 0; i < wanted.qualifier_count; i++)
        for (size_t n = 0; n < purl->qualifier_count; n++)
            found += slice_equal_nocase(wanted.qualifiers[i].key, purl->qualifiers[n].key) &&
                     slice_equal(wanted.qualifiers[i].value, purl->qualifiers[n].value);
    return found >= wanted.qualifier_count;
}

bool selector_query_matches(struct slice query, struct slice text)
{
    struct package_selector selector;
    char storage[PURL_MAX];
    struct error ignored;
    struct purl purl;

    if (purl_parse(text, &purl, storage) < 0)
        return false;

    const struct package_name name = purl_package_name(&purl);
    if (names_ecosystem(query))
        return selector_parse(query, &selector, &ignored) == 0 && has_qualifiers(query, &purl) &&
               selector_matches(&selector, purl.ecosystem, slice_of(name.text), purl.version);
    /* A bare name such as "log4j-core" matches in any group or scope. */
    const struct ecosystem_descriptor *descriptor = ecosystem_describe(purl.ecosystem);
    const enum ecosystem syntax = descriptor->names_have_group && !slice_contains(query, ":")
                                      ? descriptor->bare_query_syntax
                                      : purl.ecosystem;
    if (parse_in(syntax, query, &selector, &ignored) < 0)
        return false;
    selector.ecosystem = purl.ecosystem;
    return selector_matches(&selector, purl.ecosystem, slice_of(name.text), purl.version) ||
           selector_matches(&selector, purl.ecosystem, purl.name, purl.version);
}
