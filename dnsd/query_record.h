/* The `dns` records of guests' queries. */
#pragma once

#include "dnsd/dnsd.h"
#include "lib/dns/query.h"

/* What a record says about a query. */
struct query_subject {
    struct dns_guest *guest;
    uint32_t client; /* the source address, which is used only for listen.dns */
    const struct dns_query *message;
};

/* For a query that is about to go upstream. Do not send it if this fails. */
MUST_CHECK int query_record_miss(struct query_subject query, const struct decision *decision);

/* These are for queries that send nothing upstream. Repeats are coalesced into one record. */
void query_record_answer(struct query_subject query, const struct decision *decision,
                         const char *cache);
/* Also lists the denial for the guest, at its info endpoint. */
void query_record_denial(struct query_subject query, const struct decision *decision);
/* A record with no verdict, for a query that is no attempt to reach anything. */
void query_record_event(struct query_subject query, const char *event);
