/* The body of npm's audit requests. It gets a report that is valid JSON, or an error. */
#include "lib/audit/reason.h"
#include "pkgcache/ecosystems/npm/audit.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/pkgcache/audit.h"

static void run_audit(transform_function *function, struct slice body)
{
    struct error error = {0};
    CLEANUP(json_release) json_t *report = audit_in_memory(function, body, &error);

    INVARIANT(json_is_object(report) || error.reason == REASON_BAD_REQUEST);
}

static void fuzz_one(struct slice input)
{
    run_audit(npm_audit_bulk, input);
    run_audit(npm_audit_tree, input);
}
