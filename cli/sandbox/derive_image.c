#include "cli/sandbox/derive_image.h"

#include <fcntl.h>
#include <unistd.h>

#include "cli/api/request_body.h"
#include "cli/exec/exec_client.h"
#include "cli/render/output.h"
#include "cli/sandbox/launch.h"
#include "lib/base/file.h"
#include "lib/tls/trust.h"

#define INSTALL "apt-get update -qq && apt-get install -y -qq -- \"$@\" && apt-get clean"
/* Strips carriage returns, which would break the #! line of a script written on Windows. */
#define SET_UP "tr -d '\\r' >/tmp/setup && chmod +x /tmp/setup && /tmp/setup </dev/null"
/* Writes the root as a tar file, without this sandbox's own files, such as the gateway's CA. */
#define EXPORT                                                                                     \
    "bundle=" TRUST_GUEST_SYSTEM_BUNDLE "; ca=" TRUST_GUEST_DIRECTORY "/" TRUST_CA "\n"            \
    "mark=$(head -n 2 $ca | tail -n 1)\n"                                                          \
    "awk -v mark=\"$mark\" '/-BEGIN/ { pem = \"\" } { pem = pem $0 \"\\n\" }\n"                    \
    "  /-END/ && !index(pem, mark) { printf \"%s\", pem }' $bundle >$ca && cat $ca >$bundle &&\n"  \
    "rm -rf " TRUST_GUEST_DIRECTORY " " TRUST_GUEST_LOCAL_CA " /etc/ssl/certs/postern.pem "        \
    "/etc/resolv.conf /tmp/setup || exit\n"                                                        \
    "for entry in ./* ./.[!.]*; do case $entry in ./proc | ./sys | ./dev | *\\*) ;;\n"             \
    "  *) set -- \"$@\" \"$entry\" ;; esac; done\n"                                                \
    "exec tar -cf - \"$@\""

/* Runs a shell script as root, with stdin and stdout redirected. Takes ownership of `arguments`. */
static int run_step(struct denial_feed *denials, const char *script, json_t *arguments, int in,
                    int out, const char *what, struct error *error)
{
    CLEANUP(json_release)
    json_t *exec = json_pack("{s[ssss] ss ss sb}", "command", "sh", "-c", script, "sh", "user",
                             "root", "workdir", "/", "keep_sandbox", true);
    CLEANUP(fd_close)
    int saved_in = fd_duplicate(STDIN_FILENO), saved_out = fd_duplicate(STDOUT_FILENO),
        null_device = open("/dev/null", O_RDONLY | O_CLOEXEC);

    json_array_extend(json_object_get(exec, "command"), arguments);
    json_decref(arguments);
    print_text(stderr, COLOUR_FAINT, 0, what);
    fputc('\n', stderr);
    if (dup2(in < 0 ? null_device : in, STDIN_FILENO) < 0 || dup2(out, STDOUT_FILENO) < 0)
        return FAIL_ERRNO(error, "cannot start %s", what);

    const int status = exec_client_run(denials, exec, error);
    dup2(saved_in, STDIN_FILENO);
    dup2(saved_out, STDOUT_FILENO);
    return status <= 0 ? status
                       : FAIL(error, -EIO, "%s failed with status %d, so there is no new image",
                              what, status);
}

static json_t *list_packages(const struct invocation *invocation)
{
    json_t *all = json_array();
    size_t position = 0;

    for (const char *list; (list = option_next(invocation, OPTION_WITH, &position));)
        for (struct slice rest = slice_of(list), item, word; slice_next(&rest, ',', &item);)
            while (slice_next_word(&item, &word))
                json_array_append_new(all, json_stringn(word.data, word.size));
    return all;
}

static int run_steps(struct pending_launch *launch, int script, int archive, struct error *error)
{
    struct invocation *invocation = launch->invocation;
    CLEANUP(denial_feed_release)
    struct denial_feed denials = {invocation, launch->sandbox, RESPONSE_NONE, .line_end = "\n"};
    int status = 0;

    if (option_value(invocation, OPTION_WITH))
        status = run_step(&denials, INSTALL, list_packages(invocation), -1, STDERR_FILENO,
                          "installing the packages", error);
    if (status == 0 && script >= 0)
        status =
            run_step(&denials, SET_UP, NULL, script, STDERR_FILENO, "running the script", error);
    if (status == 0)
        status = run_step(&denials, EXPORT, NULL, -1, archive, "reading the files", error);
    launch_remove_sandbox(launch);
    ignore_result(denial_feed_finish(&denials, &(struct error){0}));
    return status;
}

int derive_image_root(struct invocation *invocation, const char *base, int archive,
                      struct error *error)
{
    CLEANUP(launch_release) struct pending_launch launch = PENDING_LAUNCH_FOR(invocation);
    const char *setup = option_value(invocation, OPTION_SETUP);
    CLEANUP(fd_close) int script = setup ? open(setup, O_RDONLY | O_CLOEXEC) : -1;
    int status = setup && script < 0
                     ? FAIL(error, -EINVAL, "cannot read %s: %s", setup, strerror(errno))
                     : launch_prepare(&launch, "build", true, error);

    if (status == 0)
        status = body_set_string(launch.request, "image", slice_of(base), error);
    if (status == 0 && option_value(invocation, OPTION_WITH))
        status = body_append_string(json_object_get(launch.request, "policy"), "packages",
                                    SLICE("apt"), error);
    if (status == 0)
        status = launch_start(&launch, error);
    return status < 0 ? status : run_steps(&launch, script, archive, error);
}
