/*
 * Applies the package rules to a package that comes from an ordinary host, such as a mirror of a
 * registry. The URL's layout names the package, and pkgcache judges it. The response is then hashed
 * as it streams, and its tail is held back until the hash has passed and the record is written.
 */
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/policy/eval/decide_package.h"
#include "lib/worker/package_record.h"
#include "proxyd/http/filters/table.h"
#include "proxyd/packages/download.h"
#include "proxyd/packages/mirror_check.h"
#include "proxyd/packages/redirects.h"

#define TAIL_SIZE (16 * KIB)

struct mirrored_package {
    struct mirror_check check;
    struct package_policy_key rules; /* those that the verdict is for */
    struct package_limits limits;
    struct multi_hasher hasher;
    uint64_t size;
    struct buffer tail;
    bool is_partial;              /* the response is a range of the file */
    bool is_concluded;            /* the record has been written */
    const struct flow_info *flow; /* set once the body flows */
};

/* On the heap, since few requests are for packages. */
struct packages_state {
    struct mirrored_package *package;
};

static const struct mirror_verdict_message *verdict_of(const struct packages_state *state)
{
    const struct mirrored_package *package = state->package;
    return package && package->check.verdict.is_package ? &package->check.verdict : NULL;
}

static bool needs_whole_file(const struct mirror_verdict_message *verdict)
{
    return verdict->has_digest || verdict->pinned_kinds;
}

/* A server may answer a POST with the file too. Other methods are for publishing. */
static bool could_download_package(const struct filter_request *request)
{
    return eval_governs_packages(flow_policy_context(request->flow)) &&
           request->decision.destination != DESTINATION_GATEWAY &&
           !slice_is_among(request->head->method, "PUT PATCH DELETE");
}

static struct table *redirects_of(const struct filter_request *request)
{
    return &flow_proxy(request->flow)->packages->redirects;
}

static bool recognise(const struct filter_request *request, struct layout_match *match)
{
    const struct http_head *head = request->head;

    if (!layout_recognise(http_path(head), http_field_find(&head->fields, "Accept"), match) &&
        !package_redirects_find(redirects_of(request), request->flow, &request->target,
                                head->target, match))
        return false;
    /* An upload may be a POST to the file's name, or may start with a HEAD for each layer. */
    match->is_doubtful |=
        slice_is(head->method, "POST") || (slice_is(head->method, "HEAD") && !match->version[0]);
    return true;
}

static void resume(void *request)
{
    filter_resume(request);
}

static bool are_rules_current(const struct filter_request *request,
                              const struct mirrored_package *package)
{
    const struct package_policy_key now =
        eval_package_policy_key(flow_policy_context(request->flow));
    return memcmp(&now, &package->rules, sizeof(now)) == 0;
}

static enum filter_result ask(struct filter_request *request, struct mirrored_package *package)
{
    const struct eval_context *context = flow_policy_context(request->flow);

    package->rules = eval_package_policy_key(context);
    package->limits = package_effective_limits(context->layers);
    package->check.done = resume;
    package->check.owner = request;
    if (mirror_check_start(&package->check, request->flow, &request->target,
                           slice_is(request->head->method, "HEAD")) < 0)
        return filter_fail(request, REASON_BUSY, "the cache is restarting");
    return FILTER_WAIT;
}

static enum filter_result refuse(struct filter_request *request,
                                 const struct mirror_verdict_message *verdict, enum reason reason)
{
    if (reason_describe(reason)->http_status == 403)
        filter_deny(request, decision_deny(reason));
    else
        filter_fail(request, reason, NULL);
    request->refusal.purl = verdict->purl;
    request->refusal.detail = verdict->detail;
    return FILTER_REFUSE;
}

static enum filter_result check(struct filter_request *request, void *opaque)
{
    struct packages_state *state = opaque;
    struct mirrored_package *package = state->package;
    struct layout_match match;

    if (!package) {
        if (!could_download_package(request))
            return FILTER_CONTINUE;
        if (layout_is_ambiguous(http_path(request->head)))
            return filter_deny(request, decision_deny(REASON_AMBIGUOUS_REQUEST));
        if (!recognise(request, &match))
            return FILTER_CONTINUE;
        if (match.has_too_many_alternatives)
            return filter_deny(request, decision_deny(REASON_AMBIGUOUS_REQUEST));
        if (!(package = state->package = calloc(1, sizeof(*package))))
            return filter_fail(request, REASON_BUSY, NULL);
        package->check.question.match = match;
        return ask(request, package);
    }
    if (package->check.service)
        return FILTER_WAIT;
    if (!are_rules_current(request, package))
        return ask(request, package);

    const struct mirror_verdict_message *verdict = &package->check.verdict;
    return verdict->verdict == VERDICT_DENY ? refuse(request, verdict, verdict->reason)
                                            : FILTER_CONTINUE;
}

static enum filter_result prepare(struct filter_request *request, void *state,
                                  struct http_head *head)
{
    const struct mirror_verdict_message *verdict = verdict_of(state);

    (void)request;
    if (!verdict)
        return FILTER_CONTINUE;
    http_field_remove(&head->fields, "Accept-Encoding");
    if (needs_whole_file(verdict))
        http_field_remove(&head->fields, "Range");
    return FILTER_CONTINUE;
}

/* `digest` is NULL if the gateway has not seen the whole file. */
static int record_outcome(const struct flow_info *flow, struct mirrored_package *package,
                          enum reason reason, const struct digest *digest)
{
    const struct mirror_verdict_message *verdict = &package->check.verdict;
    const bool is_refused = reason != REASON_NONE;
    const struct package_record record = {
        .flow = flow->id,
        .purl = verdict->purl,
        .host = package->check.question.host,
        .part = package->check.question.match.version[0] ? PART_CODE : PART_LAYER,
        .is_head = package->check.question.is_head,
        .verdict = is_refused ? VERDICT_DENY : verdict->verdict,
        .reason = is_refused ? reason : verdict->reason,
        .detail = verdict->detail,
        .digest = is_refused ? NULL : digest,
        .size = package->size,
    };

    package->is_concluded = true;
    return package_record_write(flow_recorder(flow), &flow->sandbox->entry, &record);
}

/* Records the outcome, and refuses the response unless `reason` is REASON_NONE. */
static enum filter_result conclude(struct filter_request *request, struct mirrored_package *package,
                                   enum reason reason, const struct digest *digest)
{
    const struct mirror_verdict_message *verdict = &package->check.verdict;

    if (record_outcome(request->flow, package, reason, digest) < 0 && reason == REASON_NONE)
        reason = REASON_LOG_FULL;
    if (reason == REASON_NONE)
        return FILTER_CONTINUE;
    filter_fail(request, reason, verdict->detail);
    request->refusal.purl = verdict->purl;
    return FILTER_REFUSE;
}

/* A tag or a branch in the URL hides the version, but a server of this kind states it. */
static bool states_denied_version(const struct filter_request *request,
                                  struct mirrored_package *package,
                                  const struct http_head *response)
{
    const struct layout_match *match = &package->check.question.match;
    const char *header = ecosystem_describe(match->ecosystem)->version_header;
    const struct package stated = {match->ecosystem, .name = slice_of(match->name),
                                   .version = header ? http_field_find(&response->fields, header)
                                                     : SLICE("")};
    struct package_eval_context context = {.now_us = clock_wall_us()};
    struct package_decision decision;

    if (!package_version_is_valid(stated.version))
        return false;
    memcpy(context.layers, flow_policy_context(request->flow)->layers, sizeof(context.layers));
    decide_package(&context, &stated, &decision);
    if (decision.verdict != VERDICT_DENY || decision.reason != REASON_PACKAGE_DENIED)
        return false;
    TEXT_COPY(package->check.verdict.detail, slice_of(decision.detail));
    return true;
}

/* Returns 0 if the response does not tell. */
static uint64_t size_of_whole_file(const struct http_head *response)
{
    struct slice total;
    uint64_t size = 0;

    if (slice_cut(http_field_find(&response->fields, "Content-Range"), '/', NULL, &total))
        ignore_result(slice_to_number(total, 10, UINT64_MAX, &size));
    return MAX(size, response->has_length ? response->length : 0);
}

static enum filter_result response_head(struct filter_request *request, void *state,
                                        struct http_head *response)
{
    struct mirrored_package *package = ((struct packages_state *)state)->package;
    const struct mirror_verdict_message *verdict = verdict_of(state);

    if (!verdict || response->status < 200 || response->status >= 400)
        return FILTER_CONTINUE;
    if (states_denied_version(request, package, response))
        return conclude(request, package, REASON_PACKAGE_DENIED, NULL);
    if (response->status >= 300)
        package_redirects_add(
            redirects_of(request), request->flow, &request->target, http_path(request->head),
            http_field_find(&response->fields, "Location"), &package->check.question.match);
    if (!http_response_has_body(response, request->head->method))
        return conclude(request, package, REASON_NONE, NULL);
    if (response->status >= 300 && needs_whole_file(verdict)) {
        TEXT_COPY(package->check.verdict.detail,
                  SLICE("this host redirects, so the file cannot be checked; make it a registry"));
        return conclude(request, package, REASON_HASH_NOT_PINNED, NULL);
    }
    if (response->status >= 300)
        return conclude(request, package, REASON_NONE, NULL);
    if (size_of_whole_file(response) > package->limits.file_size_max)
        return conclude(request, package, REASON_FILE_TOO_LARGE, NULL);
    if (multi_hasher_start(&package->hasher, verdict->pinned_kinds | CHECKSUM_BIT(SHA256)) < 0)
        return filter_fail(request, REASON_BUSY, NULL);
    package->flow = request->flow;
    package->is_partial = response->status == 206;
    package->tail = BUFFER_UP_TO(FILTER_OUTPUT_MAX);
    filter_transform_response(request);
    return FILTER_CONTINUE;
}

static enum filter_result check_whole_file(struct filter_request *request,
                                           struct mirrored_package *package)
{
    const struct mirror_verdict_message *verdict = &package->check.verdict;
    const struct layout_match *match = &package->check.question.match;
    struct package file = {match->ecosystem, .name = slice_of(match->name),
                           .version = slice_of(match->version)};
    enum reason reason = REASON_NONE;
    struct digest digest;

    multi_hasher_finish(&package->hasher, &file.checksums);
    slice_copy(checksums_get(&file.checksums, CHECKSUM_SHA256), &digest, sizeof(digest));
    if (verdict->has_digest && !digest_equal(&digest, &verdict->digest))
        reason = REASON_HASH_MISMATCH;
    else if (verdict->pinned_kinds)
        reason = decide_package_hash(flow_policy_context(request->flow)->layers, &file);
    return conclude(request, package, reason, package->is_partial ? NULL : &digest);
}

static enum filter_result response_data(struct filter_request *request, void *state,
                                        struct slice data, enum filter_piece piece,
                                        struct buffer *out)
{
    struct mirrored_package *package = ((struct packages_state *)state)->package;

    package->size += data.size;
    if (package->size > package->limits.file_size_max)
        return conclude(request, package, REASON_FILE_TOO_LARGE, NULL);
    if (!counters_admit_package(&request->flow->sandbox->entry.counters, data.size,
                                package->limits.total_size_max))
        return conclude(request, package, REASON_TOTAL_SIZE_LIMIT, NULL);
    multi_hasher_add(&package->hasher, data);
    buffer_add(&package->tail, data);
    if (package->tail.failed)
        return filter_fail(request, REASON_BUSY, NULL);
    if (piece == FILTER_PIECE_LAST && !package->is_concluded &&
        check_whole_file(request, package) == FILTER_REFUSE)
        return FILTER_REFUSE;

    const struct slice held = buffer_slice(&package->tail);
    const size_t size = held.size - (piece == FILTER_PIECE_LAST ? 0 : MIN(held.size, TAIL_SIZE));
    buffer_add(out, slice_head(held, size));
    buffer_consume(&package->tail, size);
    return FILTER_CONTINUE;
}

/* Other rules could deny the package, and only pkgcache could tell. The client can ask again. */
static bool still_allows(struct filter_request *request, void *opaque)
{
    const struct packages_state *state = opaque;
    return !verdict_of(state) || state->package->check.service ||
           are_rules_current(request, state->package);
}

static void release(void *state)
{
    struct mirrored_package *package = ((struct packages_state *)state)->package;

    if (!package)
        return;
    /* The download was broken off, but the guest may have most of the file. */
    if (package->flow && !package->is_concluded)
        ignore_result(record_outcome(package->flow, package, REASON_NONE, NULL));
    mirror_check_cancel(&package->check);
    multi_hasher_free(&package->hasher);
    buffer_free(&package->tail);
    free(package);
}

const struct http_filter packages_filter = {
    .state_size = sizeof(struct packages_state),
    .check = check,
    .prepare = prepare,
    .response_head = response_head,
    .response_data = response_data,
    .still_allows = still_allows,
    .release = release,
};
