#include "pkgcache/request/document_pins.h"

enum {
    PINS_MAX = 64
};

struct document_pin {
    struct list link;
    struct digest url;
    struct store_object object;
};

static struct document_pin *find(const struct cache_sandbox *sandbox, const struct digest *url,
                                 size_t *count)
{
    *count = 0;
    LIST_EACH(link, &sandbox->pins) {
        if (digest_equal(&CONTAINER_OF(link, struct document_pin, link)->url, url))
            return CONTAINER_OF(link, struct document_pin, link);
        ++*count;
    }
    return NULL;
}

/* Without a pin the newest version is used, so losing a pin costs the client at most a retry. */
void document_pins_set(struct cache_sandbox *sandbox, const char *url,
                       const struct store_object *object)
{
    struct digest key = digest_of(slice_of(url));
    size_t count;
    struct document_pin *pin = find(sandbox, &key, &count);

    if (!pin)
        pin = count < PINS_MAX
                  ? calloc(1, sizeof(*pin))
                  : CONTAINER_OF(list_first(&sandbox->pins), struct document_pin, link);
    if (!pin)
        return;
    list_remove(&pin->link);
    list_append(&sandbox->pins, &pin->link);
    pin->url = key;
    pin->object = *object;
}

bool document_pins_find(const struct cache_sandbox *sandbox, const char *url,
                        struct store_object *object)
{
    struct digest key = digest_of(slice_of(url));
    size_t count;
    const struct document_pin *pin = find(sandbox, &key, &count);

    if (pin)
        *object = pin->object;
    return pin != NULL;
}

void document_pins_clear(struct cache_sandbox *sandbox)
{
    for (struct list *link; (link = list_pop(&sandbox->pins));)
        free(CONTAINER_OF(link, struct document_pin, link));
}
