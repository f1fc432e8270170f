#include "cli/commands/commands.h"

#include "lib/base/text.h"

#define ANY_NUMBER (SIZE_MAX - 1)
#define TAKES_WAY_IN                                                                               \
    (TAKES(NETNS) | TAKES(IN_PLACE) | TAKES(TAP) | TAKES(MAC) | TAKES(CLIENT) | TAKES(ADDRESS))
#define TAKES_FILTERS                                                                              \
    (TAKES(SANDBOX) | TAKES(TENANT) | TAKES(LABEL) | TAKES(TYPE) | TAKES(HOST) | TAKES(PACKAGE) |  \
     TAKES(DIGEST) | TAKES(DENIED) | TAKES(SINCE) | TAKES(UNTIL) | TAKES(FOLLOW) |                 \
     TAKES(VERDICT) | TAKES(REASON) | TAKES(AFTER) | TAKES(BEFORE) | TAKES(LIMIT) | TAKES(LAST))

const struct command commands[] = {
    {"run", "-- COMMAND...", 1, REST_IS_COMMAND,
     TAKES_POLICY | TAKES_SANDBOX | TAKES(COPY_OUT) | TAKES(REVIEW) | TAKES(ACCEPT) |
         TAKES(FAIL_ON_DENY),
     command_run, "run one command in a fresh sandbox"},
    {"create", "", 0, 0, TAKES_POLICY | TAKES_SANDBOX | TAKES(IDLE_PAUSE), command_create,
     "start a sandbox that stays"},
    {"exec", "NAME -- COMMAND...", 2, REST_IS_COMMAND,
     TAKES_EXEC | TAKES(DETACH) | TAKES(FAIL_ON_DENY), command_exec, "run a command in it"},
    {"output", "NAME [EXEC]", 1, 2, TAKES(FOLLOW), command_output,
     "print a command's output again; default: the latest"},
    {"cp", "FROM TO", 2, 2, TAKES(USER) | TAKES(ACCEPT), command_cp,
     "copy files; one side is NAME:PATH"},
    {"workspace diff", "NAME", 1, 1, TAKES(STAT), command_workspace_diff,
     "show what a sandbox has changed in its workspace"},
    {"workspace pull", "NAME", 1, 1, TAKES(ACCEPT), command_workspace_pull,
     "bring those changes back, also from a sandbox that has stopped"},
    {"workspace push", "NAME [DIR]", 1, 2, 0, command_workspace_push,
     "send the folder's later changes in, or lend it DIR"},
    {"workspace undo", "[DIR]", 0, 1, 0, command_workspace_undo,
     "put a folder back as it was before the last pull"},
    {"inspect", "NAME", 1, 1, 0, command_inspect,
     "show a sandbox, what it has used, and its commands"},
    {"kill", "NAME [EXEC]", 1, 2, TAKES(SIGNAL), command_kill,
     "stop a sandbox, or one command with all that it started"},
    {"extend", "NAME TIME", 2, 2, 0, command_extend, "let a sandbox last that long from now"},
    {"pause", "NAME", 1, 1, 0, command_pause, "freeze a sandbox"},
    {"resume", "NAME", 1, 1, 0, command_resume, "let it go on"},
    {"rm", "NAME...", 1, ANY_NUMBER, TAKES(FORCE), command_rm,
     "remove sandboxes; one with work waiting needs --force"},
    {"serve", "", 0, 0, TAKES(EXIT_WHEN_IDLE), command_serve, "run the gateway in the foreground"},
    {"attach", "", 0, 0, TAKES_POLICY | TAKES_WAY_IN, command_attach,
     "put a namespace, a tap or a client behind the gateway"},
    {"detach", "NAME...", 1, ANY_NUMBER, TAKES(RELEASE), command_detach,
     "cut a sandbox off and forget it"},
    {"hook", "", 0, 0, TAKES_POLICY & ~TAKES(NAME), command_hook,
     "attach a container, as its runtime's OCI hook"},
    {"ls", "", 0, 0, 0, command_ls, "list the sandboxes"},
    {"allow", "NAME RULE...", 2, ANY_NUMBER, 0, command_allow, "let a running sandbox reach more"},
    {"deny", "NAME RULE...", 2, ANY_NUMBER, 0, command_deny,
     "stop a running sandbox reaching something"},
    {"approve", "[ID [once|sandbox|deny]]", 0, 2, 0, command_approve,
     "list what waits for approval, or answer"},
    {"quarantine", "NAME", 1, 1, 0, command_quarantine, "cut every flow, and deny everything"},
    {"policy check", "POLICY", 1, 1, TAKES_RULES, command_policy_check,
     "find the mistakes in a policy"},
    {"policy show", "POLICY", 1, 1, TAKES_RULES, command_policy_show,
     "print a policy, or a sandbox's, with all that it extends"},
    {"policy explain", "POLICY HOST:PORT", 2, 2, TAKES_RULES | TAKES(TENANT) | TAKES(METHOD),
     command_policy_explain, "say which rule decides a connection, or a URL"},
    {"policy ls", "", 0, 0, 0, command_policy_ls, "list the shipped and site policies"},
    {"policy set", "NAME POLICY", 2, 2, TAKES_RULES, command_policy_set,
     "replace a running sandbox's policy"},
    {"policy suggest", "NAME", 1, 1, 0, command_policy_suggest,
     "print the policy that a sandbox's run needed"},
    {"secret set", "NAME VAR", 2, ANY_NUMBER, TAKES(EXPIRES), command_secret_set,
     "supply a secret's value, from stdin or the variable"},
    {"secret unset", "NAME VAR", 2, 2, 0, command_secret_unset, "wipe a secret's value"},
    {"secret ls", "NAME", 1, 1, 0, command_secret_ls,
     "list a sandbox's secrets, without their values"},
    {"ca show", "", 0, 0, 0, command_ca_show, "print the certificate that sandboxes trust"},
    {"ca rotate", "", 0, 0, TAKES(FORCE), command_ca_rotate, "make a new CA"},
    {"token create", "", 0, 0, TAKES(NAME) | TAKES(ROLE) | TAKES(TENANT), command_token_create,
     "make a token for the API on TCP"},
    {"token ls", "", 0, 0, 0, command_token_ls, "list the tokens"},
    {"token revoke", "ID|NAME", 1, 1, 0, command_token_revoke, "end a token, and its connections"},
    {"log", "", 0, 0, TAKES_FILTERS | TAKES(SUMMARY), command_log, "print the audit log"},
    {"log export", "", 0, 0, TAKES_FILTERS | TAKES(FORMAT), command_log_export,
     "write it as JSON Lines, OCSF or CSV"},
    {"log checkpoint", "", 0, 0, 0, command_log_checkpoint,
     "sign it now, and print that to keep elsewhere"},
    {"log verify", "[DIRECTORY]", 0, 1, TAKES(KEY) | TAKES(CHECKPOINT), command_log_verify,
     "check its chain and its signatures"},
    {"console", "", 0, 0, TAKES(ROLE) | TAKES(TENANT), command_console,
     "print a link to the console, with a new token"},
    {"packages", "NAME", 1, 1, TAKES(SBOM), command_packages, "list what a sandbox downloaded"},
    {"cache ls", "", 0, 0, TAKES(PACKAGE), command_cache_ls, "list the packages in the cache"},
    {"cache warm", "LOCKFILE...", 1, ANY_NUMBER, TAKES(REGISTRY), command_cache_warm,
     "fetch all that lockfiles pin"},
    {"cache prune", "", 0, 0, TAKES(PACKAGE) | TAKES(UNUSED) | TAKES(ALL), command_cache_prune,
     "remove outdated indexes, and what the flags name"},
    {"cache verify", "", 0, 0, 0, command_cache_verify, "check every file, and remove the spoilt"},
    {"cache export", "FILE", 1, 1, 0, command_cache_export, "write the cache to an archive"},
    {"cache import", "FILE", 1, 1, 0, command_cache_import, "add an archive to the cache"},
    {"image build", "[NAME]", 0, 1,
     TAKES(FROM) | TAKES(WITH) | TAKES(SETUP) | TAKES(POLICY) | TAKES_RULES | TAKES_SIZES,
     command_image_build, "make a guest image from Debian, or from another"},
    {"image import", "NAME FILE", 2, 2, TAKES(USER) | TAKES(WORKDIR), command_image_import,
     "make one from a root file system's tar, or an OCI archive"},
    {"image inspect", "NAME", 1, 1, 0, command_image_inspect, "show an image and its packages"},
    {"image rm", "NAME...", 1, ANY_NUMBER, 0, command_image_rm, "remove images"},
    {"image ls", "", 0, 0, 0, command_image_ls, "list the guest images"},
    {"snapshot create", "NAME [SNAPSHOT]", 1, 2, 0, command_snapshot_create,
     "save a microVM, to start clones from"},
    {"snapshot ls", "", 0, 0, 0, command_snapshot_ls, "list the snapshots"},
    {"snapshot rm", "SNAPSHOT...", 1, ANY_NUMBER, TAKES(TENANT), command_snapshot_rm,
     "remove snapshots"},
    {"volume create", "NAME", 1, 1, TAKES(TENANT) | TAKES(SIZE), command_volume_create,
     "make a volume of a chosen size"},
    {"volume ls", "", 0, 0, 0, command_volume_ls, "list the volumes"},
    {"volume rm", "NAME...", 1, ANY_NUMBER, TAKES(TENANT), command_volume_rm,
     "remove volumes, and their data"},
    {"config check", "", 0, 0, 0, command_config_check, "find the mistakes in the config"},
    {"doctor", "", 0, 0, 0, command_doctor, "name what this host lacks, and the fix"},
    {"status", "", 0, 0, 0, command_status, "show the gateway and its processes"},
    {"version", "", 0, 0, 0, command_version, "print the version"},
    {"complete", "-- WORD...", 1, ANY_NUMBER, 0, command_complete,
     "list what the last word may be, for a shell"},
    {0},
};

const struct command *command_find(const char *first, const char *second)
{
    char name[128];

    TEXT_FORMAT(name, "%s%s%s", first, second ? " " : "", second ? second : "");
    for (const struct command *each = commands; each->name; each++)
        if (strcmp(each->name, name) == 0)
            return each;
    return NULL;
}
