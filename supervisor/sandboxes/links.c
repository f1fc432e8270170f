#include "supervisor/sandboxes/links.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "netsetup/yard/namespace.h"
#include "netsetup/yard/port_setup.h"

struct sandbox_link *links_create(const struct link_table *table,
                                  const struct link_message *request)
{
    struct sandbox_link *link = calloc(1, sizeof(*link));

    if (link) {
        link->request = *request;
        port_init(table->yard, &link->port, request->handle, request->address);
        link->port.is_external_tap = request->kind == LINK_TAP;
        memcpy(&link->port.external_mac, request->mac, sizeof(request->mac));
    }
    return link;
}

int links_inherit(struct link_table *table, struct handle handle, int *listeners)
{
    if (handle.slot > SANDBOXES_MAX || table->inherited[handle.slot])
        return -EBADMSG;

    struct inherited_link *inherited = malloc(sizeof(*inherited));
    if (!inherited)
        return -ENOMEM;
    inherited->handle = handle;
    for (size_t i = 0; i < ARRAY_SIZE(inherited->listeners); i++)
        inherited->listeners[i] = fd_take(&listeners[i]);
    table->inherited[handle.slot] = inherited;
    return 0;
}

void links_drop_inherited(struct link_table *table)
{
    for (size_t slot = 0; slot < ARRAY_SIZE(table->inherited); slot++) {
        for (size_t i = 0; table->inherited[slot] && i < LINK_SOCKET_COUNT; i++)
            fd_close(&table->inherited[slot]->listeners[i]);
        free(table->inherited[slot]);
        table->inherited[slot] = NULL;
    }
}

void links_insert(struct link_table *table, struct sandbox_link *link)
{
    struct inherited_link *inherited = table->inherited[link->port.handle.slot];

    if (inherited && handle_equal(inherited->handle, link->port.handle))
        port_inherit_listeners(&link->port, inherited->listeners);
    table->slots[link->port.handle.slot] = link;
    table->count++;
    table->highest_slot = MAX(table->highest_slot, link->port.handle.slot);
}

void links_remove(struct link_table *table, struct sandbox_link *link)
{
    if (table->slots[link->port.handle.slot] != link)
        return;
    table->slots[link->port.handle.slot] = NULL;
    table->count--;
}

struct sandbox_link *links_find_by_id(const struct link_table *table, const char *id)
{
    for (size_t slot = 0; slot <= table->highest_slot; slot++)
        if (table->slots[slot] && strcmp(table->slots[slot]->request.identity.id, id) == 0)
            return table->slots[slot];
    return NULL;
}

struct sandbox_link *links_find_by_interface(const struct link_table *table, int index)
{
    for (size_t slot = 0; slot <= table->highest_slot; slot++)
        if (table->slots[slot] && port_index(&table->slots[slot]->port) == index)
            return table->slots[slot];
    return NULL;
}

int links_reopen_namespace(const struct link_table *table, const struct sandbox_link *link)
{
    CLEANUP(fd_close) int home = state_make_sandbox(table->state, link->request.identity.id);
    return namespace_reopen(table->yard, link->request.netns, home);
}

void links_close_in_place(struct sandbox_link *link)
{
    if (link->in_place.interposer)
        interposers_unclaim(link->in_place.interposer);
    in_place_close(&link->in_place);
}

static void release_in_place(const struct link_table *table, struct sandbox_link *link)
{
    CLEANUP(fd_close) int namespace = links_reopen_namespace(table, link);
    const int status = namespace < 0 ? 0 : in_place_release(&link->in_place, namespace);

    if (status < 0)
        log_line("cannot give %s its links back: %s", link->request.netns, strerror(-status));
}

void links_disconnect(const struct link_table *table, struct sandbox_link *link)
{
    const enum link_release release = link->request.release;

    if (in_place_is_open(&link->in_place) &&
        (release == RELEASE_ALWAYS || (release == RELEASE_IF_NEW && !link->in_place.was_closed)))
        release_in_place(table, link);
    links_close_in_place(link);
    port_close_listeners(&link->port);
    if (link_is_in_yard(link->request.kind) && yard_is_open(table->yard))
        port_disconnect(table->yard, &link->port);
}

static void collect_interface(void *context, const struct link_info *link)
{
    struct yard_interfaces *interfaces = context;

    if (link->index >= YARD_LINK_INDEX_BASE && slice_starts_with(slice_of(link->name), "sb") &&
        interfaces->count < ARRAY_SIZE(interfaces->indexes))
        interfaces->indexes[interfaces->count++] = link->index;
}

struct yard_interfaces *links_list_interfaces(const struct yard *yard)
{
    struct yard_interfaces *interfaces = calloc(1, sizeof(*interfaces));

    if (interfaces && rtnl_list_links(yard->route, collect_interface, interfaces) < 0) {
        free(interfaces);
        return NULL;
    }
    return interfaces;
}
