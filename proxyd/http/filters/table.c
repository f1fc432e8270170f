#include "proxyd/http/filters/table.h"

/*
 * A request goes down this table, and its response comes back up. So a filter that can deny belongs
 * above `approval`, which spares a person the question. A decoder belongs below `scrub`, which
 * needs plain text. A signer belongs last, after every change to the head.
 */
const struct http_filter *const http_filters[] = {
    &rules_filter,    /* first, because the others read the decision that it refreshes */
    &approval_filter, /* `ask` rules on methods and paths */
    &scrub_filter,    /* hides echoed secrets in the response */
    &secrets_filter,  /* replaces placeholders with secrets */
    NULL,
};
