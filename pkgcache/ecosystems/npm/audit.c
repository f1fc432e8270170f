#include "pkgcache/ecosystems/npm/audit.h"

#include "lib/audit/reason.h"
#include "lib/base/hash.h"
#include "lib/formats/json.h"
#include "lib/package/advisory.h"

#define BODY_SIZE_MAX (16 * MIB) /* after decompression */
#define RANGE_SIZE_MAX (16 * KIB)
#define ADVISORY_URL "https://osv.dev/vulnerability/"
#define FAIL_AUDIT(audit, ...)                                                                     \
    FAIL_REASON((audit)->error, -EBADMSG, REASON_BAD_REQUEST, __VA_ARGS__)

enum {
    PACKAGES_MAX = 100000,
    FINDINGS_MAX = 10000,
    TREE_DEPTH_MAX = 256,
    TREE_PATH_MAX = 512, /* a longer path to a package is cut short */
};

struct npm_audit {
    struct slice table;
    struct error *error;
    json_t *advisories; /* those found so far, by their numbers */
    size_t package_count, dev_count, finding_count;
};

/* One installed copy of a package. */
struct audited_package {
    struct slice name, version;
    const char *path; /* such as "a>b"; NULL in a bulk request */
    bool is_dev;
};

static bool is_semver(struct slice version)
{
    return take_digits(&version).size > 0 && slice_strip_prefix(&version, ".") &&
           take_digits(&version).size > 0 && slice_strip_prefix(&version, ".") &&
           take_digits(&version).size > 0 &&
           (version.size == 0 || slice_starts_with(version, "-") ||
            slice_starts_with(version, "+")) &&
           slice_is_alphanumeric_or(version, ".-+");
}

/*
 * Writes an advisory's events as an npm range, and returns the version from which on all are fixed,
 * if there is one. npm reports nothing for a range that it cannot parse, so events that do not make
 * a valid one become "*".
 */
static struct slice write_range(struct slice events, struct buffer *out)
{
    struct slice fixed = {0};
    bool is_open = false, is_valid = true, has_unfixed = false;

    for (struct slice event; slice_next_word(&events, &event);) {
        const char mark = event.data[0];
        const char *separator = buffer_size(out) > 0 ? " || " : "";
        struct slice bound = slice_skip(event, 1);
        if (mark == MARK_INTRODUCED && slice_is(bound, "0"))
            bound = SLICE("0.0.0-0");
        is_valid &= mark == MARK_RANGE || is_semver(bound);
        has_unfixed |= mark == MARK_LAST_AFFECTED || (mark == MARK_RANGE && is_open);
        if (mark == MARK_LISTED)
            buffer_format(out, "%s%.*s", separator, SLICE_ARGS(bound));
        else if (mark == MARK_INTRODUCED && !is_open)
            buffer_format(out, "%s>=%.*s", separator, SLICE_ARGS(bound));
        else if ((mark == MARK_FIXED || mark == MARK_LAST_AFFECTED) && is_open)
            buffer_format(out, " <%s%.*s", mark == MARK_FIXED ? "" : "=", SLICE_ARGS(bound));
        if (mark == MARK_FIXED && (fixed.size == 0 || semver_compare(bound, fixed) > 0))
            fixed = bound;
        is_open = mark == MARK_INTRODUCED;
    }
    if (!is_valid || out->failed) {
        buffer_free(out);
        *out = BUFFER_UP_TO(RANGE_SIZE_MAX);
        buffer_add_text(out, "*");
    }
    return !is_valid || is_open || has_unfixed ? SLICE("") : fixed;
}

static const char *npm_severity(enum severity severity)
{
    return severity == SEVERITY_MEDIUM ? "moderate"
                                       : severity_name(MIN(severity, SEVERITY_CRITICAL));
}

static json_t *printable_string(struct slice text)
{
    char printable[TREE_PATH_MAX];

    text_copy_printable(printable, sizeof(printable), text);
    return json_string(printable);
}

static json_t *describe_advisory(const struct advisory *advisory, struct slice name,
                                 json_int_t number)
{
    CLEANUP(buffer_free) struct buffer range = BUFFER_UP_TO(RANGE_SIZE_MAX);
    const struct slice fixed = write_range(advisory->events, &range);
    char url[sizeof(ADVISORY_URL) + UINT8_MAX];

    TEXT_FORMAT(url, ADVISORY_URL "%.*s", SLICE_ARGS(advisory->id));
    return json_pack(
        "{sI so so so so ss ss so s[] s[] s{si sn} s[]}", "id", number, "github_advisory_id",
        printable_string(advisory->id), "url", printable_string(slice_of(url)), "title",
        printable_string(advisory->summary.size > 0 ? advisory->summary : advisory->id),
        "module_name", printable_string(name), "severity", npm_severity(advisory->severity),
        "vulnerable_versions", buffer_text(&range), "patched_versions",
        fixed.size > 0 ? json_sprintf(">=%.*s", SLICE_ARGS(fixed)) : json_string("<0.0.0"), "cves",
        "cwe", "cvss", "score", 0, "vectorString", "findings");
}

/* Clients want a number for each advisory and range. This one is the same in every report. */
static json_int_t number_advisory(const struct advisory *advisory, struct slice name)
{
    const uint64_t hash =
        hash_stable(advisory->events, hash_stable(name, hash_stable(advisory->id, 0)));

    return (json_int_t)(hash >> 16); /* JavaScript's integers have 53 bits */
}

static int add_finding(struct npm_audit *audit, const struct advisory *advisory,
                       const struct audited_package *package)
{
    const json_int_t number = number_advisory(advisory, package->name);
    char key[24];

    if (++audit->finding_count > FINDINGS_MAX)
        return FAIL_AUDIT(audit, "the audit has more than %d findings", FINDINGS_MAX);
    TEXT_FORMAT(key, "%" JSON_INTEGER_FORMAT, number);
    if (!json_object_get(audit->advisories, key) &&
        json_object_set_new(audit->advisories, key,
                            describe_advisory(advisory, package->name, number)) < 0)
        return FAIL_MEMORY(audit->error);
    if (!package->path)
        return 0;

    json_t *finding =
        json_pack("{so s[o] sb}", "version", printable_string(package->version), "paths",
                  printable_string(slice_of(package->path)), "dev", package->is_dev);
    return json_array_append_new(
               json_object_get(json_object_get(audit->advisories, key), "findings"), finding) < 0
               ? FAIL_MEMORY(audit->error)
               : 0;
}

static int check_package(struct npm_audit *audit, const struct audited_package *audited)
{
    const struct package package = {ECOSYSTEM_NPM, .name = audited->name,
                                    .version = audited->version};
    struct advisory_search search;
    int status = 0;

    if (++audit->package_count > PACKAGES_MAX)
        return FAIL_AUDIT(audit, "the audit has more than %d packages", PACKAGES_MAX);
    audit->dev_count += audited->is_dev;
    advisory_search_start(&search, audit->table, &package);
    for (struct advisory each; status == 0 && advisory_search_next(&search, &each);)
        status = add_finding(audit, &each, audited);
    return status;
}

static int check_bulk(struct npm_audit *audit, json_t *request)
{
    const json_t *version;
    const char *name;
    json_t *versions;
    size_t i;

    json_object_foreach(request, name, versions) {
        if (!json_is_array(versions))
            return FAIL_AUDIT(audit, "the audit has no list of versions for '%.80s'", name);
        json_array_foreach(versions, i, version) {
            const int status =
                json_is_string(version)
                    ? check_package(audit, &(struct audited_package){.name = slice_of(name),
                                                                     json_slice(version)})
                    : FAIL_AUDIT(audit, "the audit has a bad version for '%.80s'", name);
            if (status < 0)
                return status;
        }
    }
    return 0;
}

/* npm 6 gives an aliased package's version as npm:NAME@VERSION. */
static void resolve_alias(struct audited_package *package)
{
    if (slice_strip_prefix(&package->version, "npm:"))
        slice_cut_last(package->version, '@', &package->name, &package->version);
}

static int check_tree(struct npm_audit *audit, json_t *dependencies, const char *parent,
                      unsigned depth)
{
    char path[TREE_PATH_MAX];
    const char *name;
    json_t *node;

    if (!json_is_object(dependencies) || depth > TREE_DEPTH_MAX)
        return FAIL_AUDIT(audit, "the audit's dependencies at '%.80s' are no object, or too deep",
                          parent);
    json_object_foreach(dependencies, name, node) {
        const json_t *version = json_object_get(node, "version");
        json_t *children = json_object_get(node, "dependencies");
        struct audited_package package = {slice_of(name), json_slice(version), path,
                                          json_is_true(json_object_get(node, "dev"))};
        TEXT_FORMAT(path, "%s%s%s", parent, parent[0] ? ">" : "", name);
        if (!json_is_object(node) || (version && !json_is_string(version)))
            return FAIL_AUDIT(audit, "the audit has a bad version for '%.80s'", path);
        resolve_alias(&package);

        /* pnpm gives no version for a local directory. */
        int status = version ? check_package(audit, &package) : 0;
        if (status == 0 && children)
            status = check_tree(audit, children, path, depth + 1);
        if (status < 0)
            return status;
    }
    return 0;
}

static json_t *report_bulk(const struct npm_audit *audit)
{
    CLEANUP(json_release) json_t *report = json_object();
    const char *number;
    json_t *advisory;

    json_object_foreach(audit->advisories, number, advisory) {
        const char *name = json_text(advisory, "module_name");
        json_object_del(advisory, "findings");
        if (!json_object_get(report, name))
            json_object_set_new(report, name, json_array());
        if (json_array_append(json_object_get(report, name), advisory) < 0)
            return NULL;
    }
    return json_incref(report);
}

/* Yarn 1 prints only the findings that an action lists. */
static json_t *describe_action(json_t *advisory)
{
    CLEANUP(json_release) json_t *resolves = json_array();
    json_t *finding;
    size_t i;

    json_array_foreach(json_object_get(advisory, "findings"), i, finding)
        if (json_array_append_new(
                resolves, json_pack("{sO sO sO sb sb}", "id", json_object_get(advisory, "id"),
                                    "path", json_array_get(json_object_get(finding, "paths"), 0),
                                    "dev", json_object_get(finding, "dev"), "optional", false,
                                    "bundled", false)) < 0)
            return NULL;
    return json_pack("{ss ss sO}", "action", "review", "module", json_text(advisory, "module_name"),
                     "resolves", resolves);
}

static json_t *report_tree(const struct npm_audit *audit)
{
    CLEANUP(json_release) json_t *actions = json_array();
    CLEANUP(json_release)
    json_t *counts =
        json_pack("{si si si si si}", "info", 0, "low", 0, "moderate", 0, "high", 0, "critical", 0);
    const char *number;
    json_t *advisory;

    json_object_foreach(audit->advisories, number, advisory) {
        json_t *count = json_object_get(counts, json_text(advisory, "severity"));
        const size_t found = json_array_size(json_object_get(advisory, "findings"));
        if (json_integer_set(count, json_integer_value(count) + (json_int_t)found) < 0 ||
            json_array_append_new(actions, describe_action(advisory)) < 0)
            return NULL;
    }
    return json_pack("{sO sO s[] s{sO si si si si}}", "actions", actions, "advisories",
                     audit->advisories, "muted", "metadata", "vulnerabilities", counts,
                     "dependencies", (int)(audit->package_count - audit->dev_count),
                     "devDependencies", (int)audit->dev_count, "optionalDependencies", 0,
                     "totalDependencies", (int)audit->package_count);
}

static int append_piece(void *body, struct slice piece, struct error *error)
{
    buffer_add(body, piece);
    return ((struct buffer *)body)->failed ? FAIL(error, -EFBIG, "it is too large") : 0;
}

static int parse_request(struct npm_audit *audit, struct index_source *source, json_t **request)
{
    CLEANUP(buffer_free) struct buffer body = BUFFER_UP_TO(BODY_SIZE_MAX);
    json_error_t problem = {0};

    if (source_read(source, true, append_piece, &body, &(struct error){0}) < 0)
        return FAIL_AUDIT(audit, "the audit is badly compressed, or larger than %zu MiB",
                          BODY_SIZE_MAX / MIB);
    *request = json_parse(buffer_slice(&body), &problem);
    return json_is_object(*request)
               ? 0
               : FAIL_AUDIT(audit, "the audit is not a JSON object, at byte %d", problem.position);
}

static int answer(struct transform *transform, bool is_bulk, struct error *error)
{
    CLEANUP(json_release) json_t *request = NULL, *report = NULL, *advisories = json_object();
    struct npm_audit audit = {transform->advisories, error, .advisories = advisories};
    int status = parse_request(&audit, &transform->source, &request);

    if (status == 0)
        status = is_bulk ? check_bulk(&audit, request)
                         : check_tree(&audit, json_object_get(request, "dependencies"), "", 0);
    if (status < 0)
        return status;
    if (!(report = is_bulk ? report_bulk(&audit) : report_tree(&audit)))
        return FAIL_MEMORY(error);
    buffer_add_json_line(&transform->out.text, report);
    return 0;
}

int npm_audit_bulk(struct transform *transform, struct error *error)
{
    return answer(transform, true, error);
}

int npm_audit_tree(struct transform *transform, struct error *error)
{
    return answer(transform, false, error);
}
