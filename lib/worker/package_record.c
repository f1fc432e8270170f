#include "lib/worker/package_record.h"

#include "lib/base/text.h"

static const char *event_for(enum package_part part)
{
    if (part == PART_CODE)
        return NULL;
    return part == PART_LAYER ? "layer" : "metadata";
}

int package_record_write(struct recorder *recorder, const struct sandbox_entry *entry,
                         const struct package_record *delivery)
{
    char digest[sizeof("sha256:") + sizeof(struct digest_hex)] = "sha256:";
    struct record record;

    record_begin(&record, RECORD_PACKAGE, &entry->identity);
    record_add_number(&record, FIELD_FLOW, delivery->flow);
    record_add_text(&record, FIELD_EVENT, event_for(delivery->part));
    record_add_verdict(&record, delivery->verdict, delivery->reason);
    record_add_text(&record, FIELD_RULE, delivery->rule);
    record_add_text(&record, FIELD_POLICY, entry->policy_context.layers[LAYER_OWN]->short_digest);
    record_add_text(&record, FIELD_METHOD, delivery->is_head ? "HEAD" : NULL);
    record_add_text(&record, FIELD_PURL, delivery->purl);
    record_add_text(&record, FIELD_REGISTRY, delivery->registry);
    record_add_text(&record, FIELD_HOST, delivery->host);
    if (delivery->digest) {
        text_to_hex(digest + strlen(digest), SLICE_OF_OBJECT(*delivery->digest));
        record_add_text(&record, FIELD_DIGEST, digest);
        record_add_number(&record, FIELD_SIZE, delivery->size);
    }
    if (delivery->digest && !delivery->host)
        record_add_text(&record, FIELD_CACHE, delivery->missed ? "miss" : "hit");
    record_add_text(&record, FIELD_DETAIL, delivery->detail);
    return recorder_write(recorder, &record);
}
