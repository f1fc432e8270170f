#include "pkgcache/request/mirror.h"

#include "lib/worker/package_record.h"

#define UNKNOWN_VERSION SLICE("unknown")

static bool names_package(enum reason reason)
{
    return reason == REASON_PACKAGE_DENIED || reason == REASON_ADVISORY;
}

static bool is_for_lack_of_facts(enum reason reason)
{
    return reason == REASON_AGE_UNKNOWN || reason == REASON_LICENSE_UNKNOWN ||
           reason == REASON_INSTALL_SCRIPT;
}

/* Returns 1 if a deny rule or an advisory names the package, 0 if none does, or -EAGAIN. */
static int is_named(const struct request_run *run, const struct package *package)
{
    struct package_eval_context evaluation;
    struct package_decision decision;
    const int status =
        request_build_evaluation(run, feed_for(package->ecosystem, SLICE("")), &evaluation);

    if (status < 0)
        return status;
    decide_package(&evaluation, package, &decision);
    return names_package(decision.reason);
}

/* Changes the package's name to a tail of the longest name, if a rule denies that tail. */
static int prefer_denied_name(const struct request_run *run, const struct layout_match *match,
                              struct package *package)
{
    const char separator = ecosystem_describe(package->ecosystem)->names_have_group ? '.' : '/';
    struct package candidate = *package;
    int status = 0;

    candidate.name = slice_of(match->longest_name);
    while (candidate.name.size > 0 && (status = is_named(run, &candidate)) == 0)
        if (!slice_cut(candidate.name, separator, NULL, &candidate.name))
            break;
    if (status > 0)
        package->name = candidate.name;
    return MIN(status, 0);
}

static void name_package(const struct request_run *run, const struct package *package)
{
    struct purl purl = purl_for(package->ecosystem, package->name, package->version);

    if (ecosystem_describe(package->ecosystem)->purl_namespace_is_vendor)
        purl.name_space = SLICE("debian");
    request_name_package(run, &purl);
}

/* Whether the package would pass, or fail, for something that only its registry can tell. */
static bool needs_registry(const struct cache_request *request)
{
    const struct package_decision *decision = &request->result.decision;

    if (decision->reason != REASON_NONE)
        return decision->reason == REASON_AGE_UNKNOWN;
    return request->limits.needs_contents || request->limits.min_age_ms > 0 ||
           (decision->pinned_kinds & ~CHECKSUM_PLAIN_BITS);
}

/* Runs the ecosystem's handler on the same file. Fails with -ENOENT if no registry has it. */
static int ask_registry(struct request_run *run, const struct layout_match *match)
{
    const struct registry *registry =
        decide_registry_of(&run->request->sandbox->entry.policy_context, match->ecosystem);

    run->path = slice_of(match->path);
    if (!registry || !package_path_is_valid_in(match->ecosystem, run->path))
        return -ENOENT;
    request_use_registry(run, registry, &registry->roots[0]);
    run->base = run->root->url;

    const int status = request_handler_for(match->ecosystem)->serve(run);
    const unsigned upstream = run->request->result.upstream.code;
    /* Some registries answer so for a name that they do not have. */
    return status == -EIO && (upstream == 401 || upstream == 403) ? -ENOENT : status;
}

int mirror_judge(struct request_run *run)
{
    struct cache_request *request = run->request;
    const struct layout_match *match = &request->mirror->match;
    struct package package = {match->ecosystem, .name = slice_of(match->name),
                              .version = slice_of(match->version)};

    request->limits = package_effective_limits(request->sandbox->entry.policy_context.layers);

    int status = prefer_denied_name(run, match, &package);
    if (status == 0 && match->is_doubtful && (status = is_named(run, &package)) == 0)
        return 0;
    if (status < 0)
        return status;
    name_package(run, &package);
    /* A layer's URL does not tell its image, so no rule that allows only some images can pass it.
     */
    if (package.version.size == 0 && ecosystem_describe(package.ecosystem)->versions_are_digests)
        package.version = UNKNOWN_VERSION;
    if (request->limits.offline)
        return request_refuse(run, REASON_OFFLINE, NULL);
    status = request_admit(run, &package);
    if (status == -EAGAIN || !needs_registry(request))
        return status;
    if ((status = ask_registry(run, match)) != -ENOENT)
        return status;

    /* Nothing is known of it, so the settings for unknown ages and licences decide. */
    run->registry = NULL;
    request->result.object = (struct store_object){0};
    name_package(run, &(struct package){match->ecosystem, .name = package.name,
                                        .version = slice_of(match->version)});
    package.is_examined = true;
    package.runs_code = request_handler_for(match->ecosystem)->examine != NULL;
    /* A package with no version would pass for any version that could. */
    if (package.version.size == 0 &&
        (request->limits.min_age_ms > 0 || request->limits.needs_contents))
        package.version = UNKNOWN_VERSION;
    status = request_admit(run, &package);
    if (status == -EIO && !request->result.error.text[0] &&
        is_for_lack_of_facts(request->result.error.reason))
        return request_refuse(run, request->result.error.reason,
                              "no registry in the policy's packages.registries has it");
    return status;
}

void mirror_send_verdict(struct cache_request *request)
{
    const struct request_result *result = &request->result;
    const struct package_decision *decision = &result->decision;
    const bool is_refused = result->error.reason != REASON_NONE;
    struct mirror_verdict_message message = {
        .serial = request->key.serial,
        .verdict = is_refused ? VERDICT_DENY : decision->verdict,
        .reason = is_refused ? result->error.reason : decision->reason,
        .is_package = result->purl[0] != '\0',
        .has_digest = !is_refused && result->object.size > 0,
        .digest = result->object.digest,
    };

    message.pinned_kinds = message.has_digest ? 0 : decision->pinned_kinds;
    TEXT_COPY(message.purl, slice_of(result->purl));
    TEXT_COPY(message.detail, slice_of(is_refused ? result->error.text : decision->detail));
    if (is_refused && result->purl[0])
        ignore_result(package_record_write(&request->cache->worker.recorder,
                                           &request->sandbox->entry,
                                           &(struct package_record){
                                               .flow = request->fetch_context.flow,
                                               .purl = result->purl,
                                               .host = request->mirror->host,
                                               .is_head = request->mirror->is_head,
                                               .verdict = VERDICT_DENY,
                                               .reason = result->error.reason,
                                               .rule = decision->rule,
                                               .detail = result->error.text,
                                           }));
    channel_send(
        worker_channel(&request->cache->worker, ROLE_PROXYD, (uint32_t)request->key.proxyd_index),
        MESSAGE_MIRROR_VERDICT, &message);
}
