#include "supervisor/links.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "netsetup/resolv_conf.h"
#include "netsetup/wiring.h"
#include "supervisor/launcher.h"
#include "supervisor/reaper.h"
#include "supervisor/state.h"

/* The id and the image's name become file names. */
static bool is_valid_request(const struct link_message *request)
{
    struct slice id = slice_of(request->identity.id);

    return request->handle.slot > 0 && request->handle.slot <= SANDBOXES_MAX &&
           slice_strip_prefix(&id, "sb-") && slice_is_alphanumeric_or(id, "") &&
           (request->kind == LINK_NETNS ||
            (request->kind == LINK_VM && registry_is_word(slice_of(request->image))));
}

static struct link *make_link(struct supervisor *supervisor, const struct link_message *request)
{
    struct link *link = calloc(1, sizeof(*link));

    if (link) {
        link->request = *request;
        wiring_init_port(&supervisor->yard, &link->port, request->handle, request->address);
    }
    return link;
}

static void doom(struct supervisor *supervisor, struct link *link)
{
    if (supervisor->links[link->port.handle.slot] == link) {
        supervisor->links[link->port.handle.slot] = NULL;
        supervisor->link_count--;
    }
    wiring_cut(&supervisor->yard, &link->port);
    reaper_take(supervisor, link);
}

static int create_link(struct supervisor *supervisor, struct link *link, struct error *error)
{
    struct yard *yard = &supervisor->yard;

    if (link->request.kind == LINK_VM) {
        CLEANUP(fd_close) int tap = wiring_add_tap(yard, &link->port, error);
        return tap < 0 ? tap : launcher_start_keeper(supervisor, &link->request, tap, error);
    }

    int status = wiring_add_veth(yard, &link->port, link->request.netns, error);
    if (status == 0)
        resolv_conf_add(link->request.netns, yard->gateway_address);
    else
        link->request.netns[0] = '\0'; /* the file there, if any, is another sandbox's */
    return status;
}

/* After a failure control asks for the link's removal, which undoes as much as was done. */
static int ensure(struct supervisor *supervisor, const struct link_message *request,
                  struct error *error)
{
    struct link **slot = &supervisor->links[request->handle.slot];

    if (*slot && !handle_equal((*slot)->port.handle, request->handle))
        doom(supervisor, *slot);
    if (!*slot) {
        *slot = make_link(supervisor, request);
        if (!*slot)
            return FAIL_MEMORY(error);
        supervisor->link_count++;

        int status = request->create ? create_link(supervisor, *slot, error) : 0;
        if (status < 0)
            return status;
    }

    struct link *link = *slot;
    link->claimed = true;
    if (!link->port.admitted && !request->create &&
        !wiring_has_link(&supervisor->yard, &link->port))
        return FAIL(error, -ENOLINK, "the sandbox's link is gone");
    if (wiring_connect(&supervisor->yard, &link->port, error) == 0)
        return 0;
    links_guard_firewall(supervisor);
    return wiring_connect(&supervisor->yard, &link->port, error);
}

static void answer_ensure(struct supervisor *supervisor, const struct link_message *request)
{
    struct outcome_message outcome = {.handle = request->handle};
    int descriptors[LINK_DESCRIPTOR_COUNT] = {-1, -1, -1, -1};
    CLEANUP(fd_close) int keeper = -1;

    outcome.status = ensure(supervisor, request, &outcome.error);
    if (outcome.status == 0 && request->wants_keeper) {
        descriptors[LINK_KEEPER] = keeper =
            launcher_connect_keeper(supervisor, request->identity.id);
        if (keeper < 0)
            outcome.status = FAIL(&outcome.error, -ENOLINK, "the sandbox's keeper is gone");
    }
    if (outcome.status == 0)
        memcpy(descriptors, supervisor->links[request->handle.slot]->port.listeners,
               LINK_KEEPER * sizeof(int));
    channel_send_with(supervisor_control(supervisor), MESSAGE_LINK_READY, &outcome, descriptors,
                      ARRAY_SIZE(descriptors));
}

static void remove_link(struct supervisor *supervisor, const struct link_message *request)
{
    struct link *link = supervisor->links[request->handle.slot];

    if (!link || !handle_equal(link->port.handle, request->handle))
        link = make_link(supervisor, request);
    INVARIANT(link);
    doom(supervisor, link);
}

struct link_census {
    size_t count;
    int indexes[2 * SANDBOXES_MAX];
};

static void count_link(void *context, const struct link_facts *link)
{
    struct link_census *census = context;

    if (link->index >= PORT_INDEX_BASE && slice_starts_with(slice_of(link->name), "sb") &&
        census->count < ARRAY_SIZE(census->indexes))
        census->indexes[census->count++] = link->index;
}

static struct link *find_link(struct supervisor *supervisor, int index, const char *id)
{
    for (size_t slot = 0, seen = 0; seen < supervisor->link_count; slot++) {
        struct link *link = supervisor->links[slot];
        if (link &&
            (id ? strcmp(link->request.identity.id, id) == 0 : port_index(&link->port) == index))
            return link;
        seen += link != NULL;
    }
    return NULL;
}

/* Files of sandboxes that were removed while their supervisor was being killed. */
static void sweep_files(struct supervisor *supervisor, enum role role)
{
    CLEANUP(fd_close) int home = state_open_home(supervisor, role);
    CLEANUP(listing_free) struct listing listing = {0};

    if (home < 0 || directory_list(home, "", &listing) < 0)
        return;
    for (size_t i = 0; i < listing.count; i++) {
        struct link_message stray = {0};
        struct link *link = NULL;
        if (TEXT_COPY(stray.identity.id, slice_of(listing.names[i])) &&
            !find_link(supervisor, 0, stray.identity.id))
            link = make_link(supervisor, &stray);
        if (link)
            reaper_take(supervisor, link);
    }
}

static void sweep(struct supervisor *supervisor)
{
    CLEANUP(free_pointer) struct link_census *census = calloc(1, sizeof(*census));

    for (size_t slot = 0; slot < ARRAY_SIZE(supervisor->links); slot++)
        if (supervisor->links[slot] && !supervisor->links[slot]->claimed)
            doom(supervisor, supervisor->links[slot]);
    if (supervisor->phase != PHASE_STARTING)
        return;
    if (census && rtnl_list_links(supervisor->yard.route, count_link, census) == 0)
        for (size_t i = 0; i < census->count; i++)
            if (!find_link(supervisor, census->indexes[i], NULL) &&
                rtnl_set_down_in_group(supervisor->yard.route, census->indexes[i],
                                       YARD_DOOMED_GROUP) == 0)
                reaper_take(supervisor, NULL);
    sweep_files(supervisor, ROLE_KEEPER);
    sweep_files(supervisor, ROLE_DNSD);
    supervisor_ready(supervisor);
}

void links_handle(struct supervisor *supervisor, struct message *message)
{
    if (message->type == MESSAGE_SWEEP) {
        sweep(supervisor);
        channel_send(supervisor_control(supervisor), MESSAGE_SWEPT, NULL);
    } else if (!is_valid_request(&message->body.link)) {
        log_line("control sent a request that is not valid");
    } else if (message->type == MESSAGE_LINK_ENSURE) {
        answer_ensure(supervisor, &message->body.link);
    } else {
        remove_link(supervisor, &message->body.link);
    }
}

void links_forget_claims(struct supervisor *supervisor)
{
    for (size_t slot = 0; slot < ARRAY_SIZE(supervisor->links); slot++)
        if (supervisor->links[slot])
            supervisor->links[slot]->claimed = false;
}

/* The port is left unadmitted, so a control that missed this learns of it when it asks again. */
static void report_lost(struct supervisor *supervisor, struct link *link)
{
    const struct outcome_message outcome = {.handle = link->port.handle};

    wiring_cut(&supervisor->yard, &link->port);
    channel_send(supervisor_control(supervisor), MESSAGE_LINK_LOST, &outcome);
}

static void note_deletion(void *supervisor, const struct link_facts *deleted)
{
    struct link *link =
        deleted->group == YARD_DOOMED_GROUP ? NULL : find_link(supervisor, deleted->index, NULL);

    if (link)
        report_lost(supervisor, link);
}

static void on_link_event(void *owner, unsigned ready)
{
    struct supervisor *supervisor = owner;

    (void)ready;
    if (rtnl_read_deletions(supervisor->yard.link_events, note_deletion, supervisor) == 0)
        return;
    for (size_t slot = 0; slot < ARRAY_SIZE(supervisor->links); slot++) {
        struct link *link = supervisor->links[slot];
        if (link && link->port.admitted && !wiring_has_link(&supervisor->yard, &link->port))
            report_lost(supervisor, link);
    }
}

void links_start(struct supervisor *supervisor)
{
    watch_init(&supervisor->link_watch, supervisor->loop,
               mnl_socket_get_fd(supervisor->yard.link_events), on_link_event, supervisor);
    watch_want(&supervisor->link_watch, WATCH_READ);
}

void links_guard_firewall(struct supervisor *supervisor)
{
    int status = yard_repair_firewall(&supervisor->yard);

    if (status > 0)
        supervisor_alert(supervisor, REASON_RULES_CHANGED, NULL);
    if (status < 0) {
        log_line("cannot restore the yard's firewall: %s", strerror(-status));
        supervisor_stop(supervisor, EXIT_FAILURE);
    }
}

bool links_exist(struct supervisor *supervisor)
{
    CLEANUP(free_pointer) struct link_census *census = calloc(1, sizeof(*census));
    return !census || rtnl_list_links(supervisor->yard.route, count_link, census) < 0 ||
           census->count > 0;
}
