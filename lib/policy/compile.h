/*
 * From what the user wrote to a compiled policy. The source is a JSON object, the same in the
 * database and the log, and every member is optional. These come from the caller:
 *
 *     file, text              a policy file's name and contents
 *     files                   {PATH: TEXT}, for those that it extends by path, and its lockfiles
 *     pins                    {PATH: TEXT}, into which compiling turns a lockfile; see lockfile.h
 *     extends                 [NAME]
 *     allow, deny, packages   [TEXT], as flags give them
 *     ask, secret             the same
 *     mode
 *
 * And these from the gateway:
 *
 *     named        {NAME: {file, text, pins}}, for the site and shipped policies that it uses
 *     live         [{allow or deny: RULE, by_tenant}], oldest first
 *     tenant       who wrote it, if that was not the operator
 *     quarantine
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/base/json.h"
#include "lib/policy/policy.h"

#define POLICY_CALLERS_MEMBERS "file text files pins extends allow deny ask packages secret mode"

/* The source's one spelling, whose SHA-256 is the policy's digest. Release it with free(). */
char *policy_source_text(const json_t *source);

/* Where `extends` looks beyond the source. What it finds there is put in the source. */
struct policy_context {
    const json_t *library;   /* see library.h; `named` is made afresh from it */
    bool reads_files;        /* as the caller, so never in the gateway */
    bool skips_names;        /* for a caller that only wants `files` filled in */
    struct buffer *warnings; /* one to a line, as far as they fit */
};

/* Release the policy with free(). `context` may be NULL. Safe on any thread that owns `source`. */
MUST_CHECK int policy_compile(json_t *source, const struct policy_context *context,
                              struct policy **policy, struct error *error);
