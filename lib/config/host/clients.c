#include "lib/config/host/clients.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/confine/process.h"

#define BUILT_IN "Postern's defaults"

/* Reads until the writer exits. Fails with -ETIMEDOUT if that takes too long. */
static int read_findings(int output, struct buffer *findings)
{
    const uint64_t deadline_ms = clock_now_ms() + (uint64_t)DISCOVERY_SECONDS_MAX * 1000;
    int status = fd_set_blocking(output, false);

    while (status == 0 && (status = fd_read_all(output, findings)) == -EAGAIN) {
        const uint64_t now_ms = clock_now_ms();
        if (now_ms >= deadline_ms)
            return -ETIMEDOUT;
        poll(&(struct pollfd){.fd = output, .events = POLLIN}, 1, (int)(deadline_ms - now_ms));
        status = 0;
    }
    return status;
}

int clients_discover(const char *root, const char *home, struct buffer *findings,
                     struct error *error)
{
    const char *environment[8];
    char program[PATH_MAX];
    int ends[2];

    if (process_find_own_program("postern-discover", program, sizeof(program), error) < 0)
        return -ENOENT;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return FAIL_ERRNO(error, "cannot make a pipe");
    process_filter_environment("PATH= ASAN_ UBSAN_", environment, ARRAY_SIZE(environment));

    CLEANUP(fd_close) int output = ends[0];
    const pid_t child = process_start(
        &(struct process_options){.arguments = (const char *const[]){program, root, home, NULL},
                                  .environment = environment,
                                  .descriptors = (const int[]){-1, ends[1], STDERR_FILENO},
                                  .descriptor_count = 3},
        error);
    close(ends[1]);
    if (child < 0)
        return child;

    const size_t before = buffer_size(findings);
    const int status = read_findings(output, findings);
    if (status == 0 && process_wait(child) == 0)
        return 0;
    /* A process that waits for a file system may not die at once, so nothing waits for it. */
    if (status < 0) {
        kill(child, SIGKILL);
        waitpid(child, NULL, WNOHANG);
    }
    buffer_truncate(findings, before);
    if (status == -ETIMEDOUT)
        return FAIL(error, status, "reading the package managers' settings took more than %d s",
                    DISCOVERY_SECONDS_MAX);
    return FAIL(error, -EIO, "postern-discover failed to read the package managers' settings");
}

static struct registry *find(struct registries *registries, const char *name)
{
    return (struct registry *)registries_find(registries, slice_of(name));
}

/* Returns NULL if the URL is not one, or there is no room. */
static struct registry *add_registry(struct registries *registries, const char *name,
                                     enum ecosystem ecosystem, struct slice url,
                                     const char *found_in)
{
    struct registry *registry = &registries->all[registries->count];

    if (registries->count == ARRAY_SIZE(registries->all) ||
        registry_root_parse(url, &registry->roots[0], &(struct error){0}) < 0)
        return NULL;
    registries->count++;
    registry->root_count = 1;
    registry->ecosystem = ecosystem;
    registry_trim_roots(registry);
    TEXT_COPY(registry->name, slice_of(name));
    text_copy_printable(registry->found_in, sizeof(registry->found_in), slice_of(found_in));
    return registry;
}

static void add_alias(struct registry *registry, struct slice url)
{
    struct url parsed;

    if (url_parse(url, &parsed) == 0 && parsed.authority.name.length > 0)
        registry_add_host(registry, &parsed.authority.name);
}

static void add_finding(struct slice line, enum finding_source source, const char *image,
                        struct registries *registries)
{
    struct slice type = {0}, kind = {0}, url = {0};
    char found_in[sizeof(registries->all[0].found_in)];

    slice_next_word(&line, &type);
    slice_next_word(&line, &kind);
    slice_next_word(&line, &url);
    if (ecosystem_find(type) < 0)
        return;

    const enum ecosystem ecosystem = (enum ecosystem)ecosystem_find(type);
    const char *name = ecosystem_describe(ecosystem)->name;
    const bool is_default = slice_is(kind, "default");
    struct registry *registry = find(registries, name);
    if (image)
        TEXT_FORMAT(found_in, "the image '%s'", image);
    else
        TEXT_COPY(found_in, slice_trim(line));
    if (!registry && (registry = add_registry(registries, name, ecosystem, url, found_in))) {
        registry->is_optional = is_default || source == FOUND_IN_OTHER_IMAGE ||
                                ecosystem_describe(ecosystem)->public_is_optional;
        registry->must_be_public = source == FOUND_IN_OTHER_IMAGE;
    }
    if (registry && is_default && source != FOUND_IN_OTHER_IMAGE)
        add_alias(registry, url);
    /* Every sandbox of the default image has this client, so its registry is always in force. */
    if (registry && source == FOUND_IN_DEFAULT_IMAGE)
        registry->is_optional = false;
}

void clients_add_findings(struct slice findings, enum finding_source source, const char *image,
                          struct registries *registries)
{
    for (struct slice line; slice_next(&findings, '\n', &line);)
        add_finding(line, source, image, registries);
}

static void set_root_unless_set(const char *url, struct registry_root *root)
{
    if (url && !root->url[0])
        ignore_result(registry_root_parse(slice_of(url), root, &(struct error){0}));
}

static bool is_public(const struct registry *registry)
{
    return slice_is(slice_of(ecosystem_describe(registry->ecosystem)->public_url),
                    registry->roots[0].url);
}

/* A guest's clients do not know the host's mirror, so the public hosts become its aliases. */
static void add_public_aliases(struct registry *registry)
{
    const struct ecosystem_descriptor *descriptor = ecosystem_describe(registry->ecosystem);
    struct hostname name;

    for (struct slice rest = slice_of(descriptor->public_hosts), host;
         slice_next_word(&rest, &host);)
        if ((is_public(registry) || slice_is_nocase(slice_of(registry->name), descriptor->name)) &&
            hostname_parse(host, &name) == 0)
            registry_add_host(registry, &name);
    if (is_public(registry) && !registry->sum_database.url[0]) {
        set_root_unless_set(descriptor->public_sum_database, &registry->sum_database);
        set_root_unless_set(descriptor->public_sum_index, &registry->sum_index);
    }
}

/*
 * Where the default registry is a mirror, the gateway is not meant to go to the public companion
 * either. The companion's name then leads to the mirror.
 */
static void add_companion(enum ecosystem ecosystem, struct registries *registries)
{
    const struct ecosystem_descriptor *descriptor = ecosystem_describe(ecosystem);
    const struct slice url = slice_of(descriptor->companion_url);
    struct registry *first = find(registries, descriptor->name);
    struct registry *companion = find(registries, descriptor->companion_name);

    if (!first)
        return;
    if (!companion && is_public(first)) {
        companion = add_registry(registries, descriptor->companion_name, ecosystem, url, BUILT_IN);
        if (companion)
            companion->is_optional = true;
    }
    if (companion)
        companion->is_companion = true;
    add_alias(companion ? companion : first, url);
}

void clients_add_public_registries(struct registries *registries)
{
    for (enum ecosystem ecosystem = 0; ecosystem < ECOSYSTEM_COUNT; ecosystem++) {
        const struct ecosystem_descriptor *descriptor = ecosystem_describe(ecosystem);
        struct registry *added = find(registries, descriptor->name)
                                     ? NULL
                                     : add_registry(registries, descriptor->name, ecosystem,
                                                    slice_of(descriptor->public_url), BUILT_IN);
        if (added)
            added->is_optional = descriptor->public_is_optional;
    }
}

void clients_add_public_names(struct registries *registries)
{
    for (size_t i = 0; i < registries->count; i++)
        add_public_aliases(&registries->all[i]);
    for (enum ecosystem ecosystem = 0; ecosystem < ECOSYSTEM_COUNT; ecosystem++)
        if (ecosystem_describe(ecosystem)->companion_name)
            add_companion(ecosystem, registries);
}
