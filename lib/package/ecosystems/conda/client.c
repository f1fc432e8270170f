/* The settings of conda and mamba. */
#include "lib/package/client/client.h"
#include "lib/formats/yaml.h"

/* Uses channel_alias, the server for all channels, or else the first channel that is a URL. */
static void find_registry_url(struct slice text, struct buffer *url)
{
    CLEANUP(yaml_release) struct yaml_node *root = NULL;
    struct slice found = {0};

    if (yaml_parse(text, "", &root, &(struct error){0}) < 0 || root->kind != NODE_MAP)
        return;
    for (const struct yaml_node *member = root->first; member; member = member->next) {
        if (slice_is(member->key->text, "channel_alias"))
            found = member->text;
        for (const struct yaml_node *item = member->first; item && !found.data; item = item->next)
            if (slice_is(member->key->text, "channels") && slice_contains(item->text, "://"))
                found = item->text;
    }
    buffer_add(url, found);
}

const struct package_client conda_client = {
    .settings_files = "~/.mambarc ~/.condarc /etc/conda/.condarc /etc/conda/condarc",
    .find_registry_url = find_registry_url,
};
