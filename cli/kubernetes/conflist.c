#include "cli/kubernetes/conflist.h"

#define PLUGIN_TYPE "postern-cni"

/* Keeps the network's name, under which IPAM plugins record the addresses in use. */
static json_t *as_list(json_t *config)
{
    if (json_object_get(config, "plugins"))
        return json_incref(config);
    return json_pack("{ss ss s[O]}", "cniVersion", json_text(config, "cniVersion"), "name",
                     json_text(config, "name"), "plugins", config);
}

int conflist_extend(struct slice source, const char *state_directory, json_t **list,
                    struct error *error)
{
    CLEANUP(json_release) json_t *config = json_parse_as(source, 0, NULL);

    if (!json_is_object(config))
        return FAIL(error, -EAGAIN, "it is not a JSON object");

    CLEANUP(json_release) json_t *extended = as_list(config), *plugins = json_array();
    const char *version = json_text(extended, "cniVersion");
    json_t *plugin;
    size_t i;

    if (!version[0] || slice_is_among(slice_of(version), "0.1.0 0.2.0"))
        return FAIL(error, -EINVAL, "chaining a plugin needs a cniVersion of 0.3.0 or later");
    json_array_foreach(json_object_get(extended, "plugins"), i, plugin) {
        const struct slice type = slice_of(json_text(plugin, "type"));
        if (type.size == 0)
            return FAIL(error, -EINVAL, "one of its plugins has no type");
        /* Multus delegates to the first other file, which would be this copy of its own config. */
        if (slice_starts_with(type, "multus"))
            return FAIL(error, -EINVAL, "the chart does not support Multus");
        if (!slice_is(type, PLUGIN_TYPE))
            json_array_append(plugins, plugin);
    }
    if (json_array_size(plugins) == 0)
        return FAIL(error, -EINVAL, "it has no plugin that gives pods a network");

    json_t *own = json_pack("{ss ss s{sb}}", "type", PLUGIN_TYPE, "state_dir", state_directory,
                            "capabilities", "io.kubernetes.cri.pod-annotations", true);
    if (json_array_append_new(plugins, own) < 0 ||
        json_object_set(extended, "plugins", plugins) < 0)
        return FAIL_MEMORY(error);
    *list = json_incref(extended);
    return 0;
}
