#include "dnsd/upstream/hosts.h"

enum {
    HOSTS_TTL = 1, /* so that an edit of the file soon shows */
    ADDRESSES_PER_FAMILY_MAX = 8,
    LENGTH_SIZE = 2,
};

enum hosts_source {
    FROM_CONFIG,
    FROM_FILE,
    BUILT_IN,
};

struct hosts_entry {
    struct table_entry entry;
    enum hosts_source source;
    struct dns_answer *ipv4, *ipv6; /* each is NULL until it has an address */
    char name[];
};

static struct hosts_entry *find_entry(const struct hosts_table *hosts, struct slice name)
{
    struct table_entry *found = table_find(&hosts->names, name);
    return found ? CONTAINER_OF(found, struct hosts_entry, entry) : NULL;
}

static struct hosts_entry *add_entry(struct hosts_table *hosts, const struct hostname *name,
                                     enum hosts_source source)
{
    struct hosts_entry *entry = calloc(1, sizeof(*entry) + name->length);

    if (!entry)
        return NULL;
    entry->source = source;
    memcpy(entry->name, name->text, name->length);
    if (table_add(&hosts->names, &entry->entry, (struct slice){entry->name, name->length}) == 0)
        return entry;
    free(entry);
    return NULL;
}

static void add_record(struct dns_answer **answer, struct slice data)
{
    const size_t record_size = LENGTH_SIZE + data.size, size = *answer ? (*answer)->size : 0;
    struct dns_answer *grown = size < ADDRESSES_PER_FAMILY_MAX * record_size
                                   ? realloc(*answer, sizeof(*grown) + size + record_size)
                                   : NULL;

    if (!grown)
        return;
    *grown = (struct dns_answer){DNS_NOERROR, HOSTS_TTL, .size = size + record_size};
    grown->records[size] = 0;
    grown->records[size + 1] = (char)data.size;
    memcpy(grown->records + size + LENGTH_SIZE, data.data, data.size);
    *answer = grown;
}

static void add_address(struct hosts_table *hosts, const struct hostname *name,
                        const struct address *address, enum hosts_source source)
{
    struct hosts_entry *entry = find_entry(hosts, hostname_slice(name));
    const struct slice bytes = SLICE_OF_OBJECT(address->bytes);

    if (!entry)
        entry = add_entry(hosts, name, source);
    if (!entry || entry->source != source)
        return;
    if (address_is_ipv4(address))
        add_record(&entry->ipv4, slice_skip(bytes, bytes.size - sizeof(uint32_t)));
    else
        add_record(&entry->ipv6, bytes);
}

static void add_lines(struct hosts_table *hosts, struct slice text, enum hosts_source source)
{
    struct slice line, word;
    struct address address;
    struct hostname name;

    while (slice_next(&text, '\n', &line)) {
        slice_cut(line, '#', &line, NULL);
        line = slice_trim(line);
        if (!slice_next_word(&line, &word) || address_parse(word, &address) < 0)
            continue;
        while (slice_next_word(&line, &word))
            if (hostname_parse(word, &name) == 0)
                add_address(hosts, &name, &address, source);
    }
}

void hosts_load(struct hosts_table *hosts, const struct dns_settings *settings, struct slice file)
{
    LIST_EACH(link, &hosts->names.by_use) {
        struct hosts_entry *entry = CONTAINER_OF(link, struct hosts_entry, entry.by_use);
        table_remove(&hosts->names, &entry->entry);
        free(entry->ipv4);
        free(entry->ipv6);
        free(entry);
    }
    for (uint32_t i = 0; i < settings->host_count; i++)
        add_address(hosts, &settings->hosts[i].name, &settings->hosts[i].address, FROM_CONFIG);
    add_lines(hosts, file, FROM_FILE);
    add_lines(hosts, SLICE("127.0.0.1 localhost\n::1 localhost"), BUILT_IN);
}

const struct dns_answer *hosts_find(const struct hosts_table *hosts, const struct hostname *name,
                                    uint16_t type)
{
    static const struct dns_answer empty = {DNS_NOERROR, HOSTS_TTL, .size = 0};

    if (type != DNS_TYPE_A && type != DNS_TYPE_AAAA)
        return NULL;

    const struct hosts_entry *entry = find_entry(hosts, hostname_slice(name));
    if (!entry && hostname_is_within(name, "localhost")) /* RFC 6761 section 6.3 */
        entry = find_entry(hosts, SLICE("localhost"));
    if (!entry)
        return NULL;

    const struct dns_answer *answer = type == DNS_TYPE_A ? entry->ipv4 : entry->ipv6;
    return answer ? answer : &empty;
}
