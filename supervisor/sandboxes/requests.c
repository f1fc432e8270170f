#include "supervisor/sandboxes/requests.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "netsetup/yard/namespace.h"
#include "netsetup/yard/port_setup.h"
#include "netsetup/yard/resolv_conf.h"
#include "netsetup/yard/tap.h"
#include "supervisor/processes/keeper.h"
#include "supervisor/sandboxes/drift.h"
#include "supervisor/sandboxes/reaper.h"
#include "supervisor/sandboxes/usage.h"
#include "supervisor/state/directory.h"
#include "supervisor/state/memory_files.h"

/* The id becomes a file's name. */
static bool is_valid_request(const struct link_message *request)
{
    struct slice id = slice_of(request->identity.id);

    return request->handle.slot > 0 && request->handle.slot <= SANDBOXES_MAX &&
           slice_strip_prefix(&id, "sb-") && slice_is_alphanumeric_or(id, "") &&
           request->kind <= LINK_SOURCE && request->udp.count <= POLICY_UDP_PORTS_MAX;
}

static struct link *make_link(struct supervisor *supervisor, const struct link_message *request)
{
    struct link *link = calloc(1, sizeof(*link));

    if (link) {
        link->request = *request;
        port_init(&supervisor->yard, &link->port, request->handle, request->address);
        link->supervisor = supervisor;
        link->port.is_external_tap = request->kind == LINK_TAP;
        memcpy(&link->port.external_mac, request->mac, sizeof(request->mac));
    }
    return link;
}

int links_reopen_namespace(const struct link *link)
{
    CLEANUP(fd_close) int home = state_open_sandbox(link->supervisor, link->request.identity.id);
    return namespace_reopen(&link->supervisor->yard, link->request.netns, home);
}

void links_cut(struct link *link)
{
    struct yard *yard = &link->supervisor->yard;

    watch_stop(&link->changes);
    in_place_close(&link->attachment, link->request.release);
    port_close_listeners(&link->port);
    if (link_is_in_yard(link->request.kind) && yard_is_open(yard))
        port_disconnect(yard, &link->port);
}

static void doom(struct supervisor *supervisor, struct link *link)
{
    if (supervisor->links[link->port.handle.slot] == link) {
        supervisor->links[link->port.handle.slot] = NULL;
        supervisor->link_count--;
    }
    if (link->request.kind == LINK_TAP && yard_is_open(&supervisor->yard) &&
        (link->request.release == RELEASE_ALWAYS ||
         (link->request.release == RELEASE_IF_NEW && link->took_tap))) {
        CLEANUP(fd_close) int namespace = links_reopen_namespace(link);
        tap_release(&supervisor->yard, namespace, link->request.device);
    }
    links_cut(link);
    link->usage = usage_measure(supervisor, link->request.identity.id);
    reaper_take(supervisor, link);
}

static int take_namespace(struct link *link, int home, struct error *error)
{
    const struct yard *yard = &link->supervisor->yard;
    CLEANUP(fd_close)
    int namespace =
        namespace_open(yard, link->request.netns, link->request.kind == LINK_TAP, error);
    int status = namespace < 0 ? namespace : namespace_save_identity(yard, namespace, home, error);

    return status < 0 ? status : fd_take(&namespace);
}

static int create_yard_link(struct link *link, int home, const int *given, struct error *error)
{
    struct yard *yard = &link->supervisor->yard;
    struct link_message *request = &link->request;

    if (request->kind == LINK_VM) {
        CLEANUP(fd_close)
        int way = (request->isolation == ISOLATION_PROCESS ? port_add_namespace : port_add_tap)(
            yard, &link->port, error);
        return way < 0 ? way : launcher_start_keeper(link->supervisor, request, way, given, error);
    }
    if (request->kind == LINK_TAP) {
        CLEANUP(fd_close) int namespace = take_namespace(link, home, error);
        return namespace < 0 ? namespace
                             : tap_attach(yard, &link->port, namespace, request->device,
                                          &link->took_tap, error);
    }

    int status = port_add_veth(yard, &link->port, request->netns, request->device, error);
    if (status == 0)
        resolv_conf_add(request->netns, yard->gateway_address);
    else
        request->netns[0] = '\0'; /* the file there, if any, is another sandbox's */
    return status;
}

static int ensure_in_yard(struct link *link, const struct link_message *request, int home,
                          const int *given, struct error *error)
{
    struct yard *yard = &link->supervisor->yard;
    int status = request->create ? create_yard_link(link, home, given, error) : 0;

    if (status < 0)
        return status;
    if (!link->port.admitted && !request->create && !port_has_link(yard, &link->port))
        return FAIL(error, -ENOLINK, "the sandbox's link is gone");
    if (port_connect(yard, &link->port, error) < 0) {
        patrol_guard_yard(link->supervisor);
        status = port_connect(yard, &link->port, error);
    }
    return status < 0 ? status : port_set_udp_listeners(yard, &link->port, &request->udp, error);
}

static int ensure_in_place(struct link *link, const struct link_message *request, int home,
                           struct error *error)
{
    struct in_place_attachment *attachment = &link->attachment;

    if (in_place_is_open(attachment))
        return in_place_set_quarantine(attachment, request->quarantined, error);

    CLEANUP(fd_close)
    int namespace =
        request->create ? take_namespace(link, home, error) : links_reopen_namespace(link);
    if (namespace < 0)
        return request->create ? namespace
                               : FAIL(error, -ENOLINK, "the sandbox's namespace is gone");

    int status = in_place_open(attachment, &link->supervisor->yard, namespace, request->quarantined,
                               link->port.listeners, error);
    if (status == 0)
        patrol_watch_enclosure(link);
    return status;
}

/* Keeps the sandbox's link and files from the sweep. NULL if there is no memory. */
static struct link *claim(struct supervisor *supervisor, const struct link_message *request)
{
    struct link **slot = &supervisor->links[request->handle.slot];

    if (*slot && !handle_equal((*slot)->port.handle, request->handle))
        doom(supervisor, *slot);
    if (!*slot) {
        *slot = make_link(supervisor, request);
        if (!*slot)
            return NULL;
        supervisor->link_count++;
        supervisor->highest_slot = MAX(supervisor->highest_slot, request->handle.slot);
    }
    (*slot)->claimed = true;
    return *slot;
}

/* After a failure control asks for the link's removal, which undoes as much as was done. */
static int ensure(struct supervisor *supervisor, const struct link_message *request, int home,
                  const int *given, struct error *error)
{
    struct link *link = claim(supervisor, request);

    if (!link)
        return FAIL_MEMORY(error);
    if (link->is_lost)
        return FAIL(error, -ENOLINK, "the sandbox's link is gone");
    if (link_is_advisory(request->kind))
        return 0;
    if (!yard_is_open(&supervisor->yard))
        return FAIL(
            error, -EINVAL,
            "this gateway has no right to change networks, so it takes only 'attach --client'");
    return request->kind == LINK_IN_PLACE ? ensure_in_place(link, request, home, error)
                                          : ensure_in_yard(link, request, home, given, error);
}

static void answer_ensure(struct supervisor *supervisor, const struct link_message *request,
                          const int *given)
{
    struct outcome_message outcome = {.handle = request->handle};
    CLEANUP(fd_close) int home = state_open_sandbox(supervisor, request->identity.id);
    CLEANUP(fd_close)
    int tally = home < 0 ? home
                         : memory_files_make_tally(supervisor, request->identity.id, home,
                                                   request->names_max);
    CLEANUP(fd_close) int keeper = -1;
    int descriptors[LINK_POLICIES];

    outcome.status = tally < 0
                         ? FAIL_CAUSE(&outcome.error, tally, "cannot make the sandbox's files")
                         : ensure(supervisor, request, home, given, &outcome.error);
    if (outcome.status == 0 && request->wants_keeper &&
        (keeper = launcher_connect_keeper(supervisor, request->identity.id)) < 0)
        outcome.status = FAIL(&outcome.error, -ENOLINK, "the sandbox's keeper is gone");
    if (outcome.status == 0)
        memcpy(descriptors, supervisor->links[request->handle.slot]->port.listeners,
               LINK_SOCKET_COUNT * sizeof(int));
    descriptors[LINK_TALLY] = tally;
    descriptors[LINK_KEEPER] = keeper;
    channel_send_with(supervisor_control(supervisor), MESSAGE_LINK_READY, &outcome, descriptors,
                      outcome.status == 0 ? ARRAY_SIZE(descriptors) : 0);
}

/* It cannot fail, since the sweep would then delete the disk. The keeper may be gone. */
static void keep_disk(struct supervisor *supervisor, const struct link_message *request)
{
    const struct outcome_message outcome = {.handle = request->handle};
    struct link *link = claim(supervisor, request);
    CLEANUP(fd_close)
    int keeper =
        request->wants_keeper ? launcher_connect_keeper(supervisor, request->identity.id) : -1;
    int descriptors[LINK_POLICIES];

    INVARIANT(link);
    if (!link->is_lost)
        links_cut(link);
    link->is_lost = true;
    memset(descriptors, -1, sizeof(descriptors));
    descriptors[LINK_KEEPER] = MAX(keeper, -1);
    channel_send_with(supervisor_control(supervisor), MESSAGE_LINK_READY, &outcome, descriptors,
                      ARRAY_SIZE(descriptors));
}

static void remove_link(struct supervisor *supervisor, const struct link_message *request)
{
    struct link *link = supervisor->links[request->handle.slot];

    if (!link || !handle_equal(link->port.handle, request->handle))
        link = make_link(supervisor, request);
    INVARIANT(link);
    link->request.release = request->release;
    doom(supervisor, link);
}

struct link_census {
    size_t count;
    int indexes[2 * SANDBOXES_MAX];
};

static void count_link(void *context, const struct link_info *link)
{
    struct link_census *census = context;

    if (link->index >= YARD_LINK_INDEX_BASE && slice_starts_with(slice_of(link->name), "sb") &&
        census->count < ARRAY_SIZE(census->indexes))
        census->indexes[census->count++] = link->index;
}

struct link *links_find(struct supervisor *supervisor, int index, const char *id)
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
            !links_find(supervisor, 0, stray.identity.id))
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
    if (supervisor->phase != PHASE_STARTING || supervisor->is_restored)
        return;
    if (census && yard_is_open(&supervisor->yard) &&
        rtnl_list_links(supervisor->yard.route, count_link, census) == 0)
        for (size_t i = 0; i < census->count; i++)
            if (!links_find(supervisor, census->indexes[i], NULL) &&
                rtnl_set_down_in_group(supervisor->yard.route, census->indexes[i],
                                       YARD_PENDING_DELETE_GROUP) == 0)
                reaper_take(supervisor, NULL);
    sweep_files(supervisor, ROLE_KEEPER);
    sweep_files(supervisor, ROLE_DNSD);
    supervisor->is_restored = true;
    supervisor_check_ready(supervisor);
}

void links_handle(struct supervisor *supervisor, struct message *message)
{
    if (message->type == MESSAGE_SWEEP) {
        sweep(supervisor);
        channel_send(supervisor_control(supervisor), MESSAGE_SWEPT, NULL);
    } else if (!is_valid_request(&message->body.link)) {
        log_line("control sent a request that is not valid");
    } else if (message->type == MESSAGE_RESCUE_START) {
        launcher_start_rescue(supervisor, &message->body.link, message->descriptors);
    } else if (message->type == MESSAGE_LINK_ENSURE && message->body.link.is_disk_only) {
        keep_disk(supervisor, &message->body.link);
    } else if (message->type == MESSAGE_LINK_ENSURE) {
        answer_ensure(supervisor, &message->body.link, message->descriptors);
    } else if (message->type == MESSAGE_LINK_MEASURE) {
        const struct link_message *link = &message->body.link;
        channel_send(supervisor_control(supervisor), MESSAGE_LINK_MEASURED,
                     &(struct outcome_message){
                         link->handle, .usage = usage_measure(supervisor, link->identity.id)});
    } else if (message->type == MESSAGE_LEDGER_SAVE) {
        launcher_save_ledger(supervisor, message->body.link.identity.id, message->descriptors[0]);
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

bool links_exist(struct supervisor *supervisor)
{
    CLEANUP(free_pointer) struct link_census *census = calloc(1, sizeof(*census));
    return !census || rtnl_list_links(supervisor->yard.route, count_link, census) < 0 ||
           census->count > 0;
}
