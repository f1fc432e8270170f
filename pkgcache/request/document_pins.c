#include "pkgcache/request/document_pins.h"

enum {
    PINS_MAX = 64
};

struct pin {
    struct list link;
    struct digest url;
    struct object object;
};

static struct pin *find(const struct customer *customer, const struct digest *url, size_t *count)
{
    *count = 0;
    LIST_EACH(link, &customer->pins) {
        if (digest_equal(&CONTAINER_OF(link, struct pin, link)->url, url))
            return CONTAINER_OF(link, struct pin, link);
        ++*count;
    }
    return NULL;
}

/* Without a pin the newest version is used, so losing a pin costs the client at most a retry. */
void pins_set(struct customer *customer, const char *url, const struct object *object)
{
    struct digest key = digest_of(slice_of(url));
    size_t count;
    struct pin *pin = find(customer, &key, &count);

    if (!pin)
        pin = count < PINS_MAX ? calloc(1, sizeof(*pin))
                               : CONTAINER_OF(list_first(&customer->pins), struct pin, link);
    if (!pin)
        return;
    list_remove(&pin->link);
    list_append(&customer->pins, &pin->link);
    pin->url = key;
    pin->object = *object;
}

bool pins_find(const struct customer *customer, const char *url, struct object *object)
{
    struct digest key = digest_of(slice_of(url));
    size_t count;
    const struct pin *pin = find(customer, &key, &count);

    if (pin)
        *object = pin->object;
    return pin != NULL;
}

void pins_clear(struct customer *customer)
{
    for (struct list *link; (link = list_pop(&customer->pins));)
        free(CONTAINER_OF(link, struct pin, link));
}
