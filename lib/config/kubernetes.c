#include "lib/config/kubernetes.h"

#include <fnmatch.h>

#include "lib/base/text.h"
#include "lib/config/access.h"
#include "lib/config/dns.h"

#define DEFAULT_CLUSTER_DOMAIN "cluster.local"
#define SYSTEM_NAMESPACE "kube-system"

enum {
    TYPO_DISTANCE_MAX = 3
};

static int check_policy_name(const struct yaml_node *node, struct error *error)
{
    if (node->kind != NODE_SCALAR || node->text.size == 0 || config_is_policy_path(node->text) ||
        !slice_is_alphanumeric_or(node->text, "._-+@"))
        return FAIL_AT(node, error,
                       "expected the name of one shipped policy, or of one in policy_dir, such as "
                       "github");
    return 0;
}

static int read_policy(const struct yaml_node *node, void *target, struct error *error)
{
    struct governed_namespace *entry = target;

    if (check_policy_name(node, error) < 0)
        return -EINVAL;
    return schema_read_text(node, entry->policy, sizeof(entry->policy), error);
}

static int read_choice(const struct yaml_node *node, void *target, struct error *error)
{
    struct governed_namespace *entry = target;
    const size_t used = strlen(entry->choices);

    if (check_policy_name(node, error) < 0)
        return -EINVAL;
    if (!text_format(entry->choices + used, sizeof(entry->choices) - used, "%s%s",
                     used > 0 ? " " : "", node->text.data))
        return FAIL_AT(node, error, "the choices have more than %zu characters together",
                       sizeof(entry->choices) - 1);
    return 0;
}

static int read_choices(const struct yaml_node *node, void *target, struct error *error)
{
    return schema_read_list(node, read_choice, target, error);
}

/* A pattern that no namespace can match would leave its pods open without a word. */
static int read_pattern(const struct yaml_node *node, struct governed_namespace *entry,
                        struct error *error)
{
    if (node->kind != NODE_SCALAR || node->text.size == 0 ||
        strspn(node->text.data, "abcdefghijklmnopqrstuvwxyz0123456789-*") != node->text.size ||
        slice_starts_with(node->text, "-") || slice_ends_with(node->text, "-"))
        return FAIL_AT(node, error,
                       "'%s' matches no namespace: use lower-case letters and digits, '-' between "
                       "them, and '*' for any text",
                       node->text.data);
    return schema_read_text(node, entry->pattern, sizeof(entry->pattern), error);
}

static int read_namespaces(const struct yaml_node *node, void *target, struct error *error)
{
    static const struct schema_key keys[] = {
        {"policy", .read = read_policy},
        {"choices", .read = read_choices},
        {"tenant", config_read_name, .offset = offsetof(struct governed_namespace, tenant)},
        {0},
    };
    struct kubernetes_settings *kubernetes = target;

    if (node->kind != NODE_MAP)
        return FAIL_AT(node, error, "expected namespaces here, like {agents: {policy: offline}}");
    for (const struct yaml_node *member = node->first; member; member = member->next) {
        if (kubernetes->namespaces.count == NAMESPACES_MAX)
            return FAIL_AT(member->key, error, "more than %d namespaces; use '*' for several",
                           NAMESPACES_MAX);

        struct governed_namespace *entry =
            &kubernetes->namespaces.all[kubernetes->namespaces.count++];
        if (read_pattern(member->key, entry, error) < 0 ||
            schema_read_map(member, keys, entry, error) < 0)
            return -EINVAL;
        if (!entry->policy[0])
            return FAIL_AT(member->key, error,
                           "the namespace needs a policy, like {policy: offline}");
    }
    return 0;
}

int config_read_kubernetes(const struct yaml_node *node, void *target, struct error *error)
{
    static const struct schema_key keys[] = {
        {"cluster_dns", config_read_dns_upstreams,
         .offset = offsetof(struct kubernetes_settings, cluster.dns)},
        {"cluster_domain", config_read_domain,
         .offset = offsetof(struct kubernetes_settings, cluster.domain)},
        {"namespaces", .read = read_namespaces},
        {0},
    };
    struct kubernetes_settings *kubernetes = target;

    kubernetes->cluster.is_configured = true;
    return schema_read_map(node, keys, kubernetes, error);
}

void config_set_kubernetes_defaults(struct kubernetes_settings *kubernetes)
{
    ignore_result(hostname_parse(SLICE(DEFAULT_CLUSTER_DOMAIN), &kubernetes->cluster.domain));
}

bool kubernetes_pattern_matches(const char *pattern, const char *pod_namespace)
{
    if (strcmp(pod_namespace, SYSTEM_NAMESPACE) == 0)
        return strcmp(pattern, SYSTEM_NAMESPACE) == 0;
    return fnmatch(pattern, pod_namespace, 0) == 0;
}

static size_t count_literal_characters(const char *pattern)
{
    size_t count = 0;

    for (; *pattern; pattern++)
        count += *pattern != '*';
    return count;
}

/* The namespace's own name wins. Otherwise it is the first of the patterns that spell out most. */
static const struct governed_namespace *find_namespace(const struct kubernetes_settings *kubernetes,
                                                       const char *pod_namespace)
{
    const struct governed_namespace *best = NULL;

    for (uint32_t i = 0; i < kubernetes->namespaces.count; i++) {
        const struct governed_namespace *entry = &kubernetes->namespaces.all[i];

        if (strcmp(entry->pattern, pod_namespace) == 0)
            return entry;
        if (kubernetes_pattern_matches(entry->pattern, pod_namespace) &&
            (!best ||
             count_literal_characters(entry->pattern) > count_literal_characters(best->pattern)))
            best = entry;
    }
    return best;
}

/* A pod whose choice is misspelt would get the namespace's policy, which may be a wider one. */
static int check_annotation_keys(const json_t *annotations, struct error *error)
{
    const char *key;
    json_t *value;

    json_object_foreach((json_t *)annotations, key, value) {
        struct suggestion suggestion = {.typed = slice_of(key)};

        if (strcmp(key, POD_ANNOTATION_POLICY) == 0)
            continue;
        suggestion_offer(&suggestion, POD_ANNOTATION_POLICY);
        if ((suggestion.best && suggestion.distance <= TYPO_DISTANCE_MAX) ||
            (slice_starts_with(slice_of(key), "postern.") &&
             slice_ends_with(slice_of(key), "/policy")))
            return FAIL(error, -EINVAL,
                        "unknown annotation '%.70s'; did you mean '" POD_ANNOTATION_POLICY "'?",
                        key);
    }
    return 0;
}

/* `*policy` is borrowed from the entry or from the annotations. */
static int choose_policy(const struct governed_namespace *entry, const json_t *annotations,
                         const char **policy, struct error *error)
{
    const json_t *choice = json_object_get(annotations, POD_ANNOTATION_POLICY);

    *policy = entry->policy;
    if (!choice || slice_is(json_slice(choice), entry->policy))
        return 0;
    if (!slice_is_among(json_slice(choice), entry->choices))
        return FAIL(error, -EINVAL,
                    "the annotation " POD_ANNOTATION_POLICY
                    " is '%.70s', and this namespace offers only: %s%s%s",
                    json_text(annotations, POD_ANNOTATION_POLICY), entry->policy,
                    entry->choices[0] ? " " : "", entry->choices);
    *policy = json_string_value(choice);
    return 0;
}

int kubernetes_assign(const struct kubernetes_settings *kubernetes, const char *pod_namespace,
                      const json_t *annotations, struct pod_assignment *assignment,
                      struct error *error)
{
    const struct governed_namespace *entry = find_namespace(kubernetes, pod_namespace);
    const char *policy;

    if (!entry)
        return FAIL(error, -ENOENT, "the config's kubernetes.namespaces does not cover '%.70s'",
                    pod_namespace);
    if (check_annotation_keys(annotations, error) < 0 ||
        choose_policy(entry, annotations, &policy, error) < 0)
        return -EINVAL;
    *assignment = (struct pod_assignment){policy, entry->tenant[0] ? entry->tenant : pod_namespace};
    return 0;
}
