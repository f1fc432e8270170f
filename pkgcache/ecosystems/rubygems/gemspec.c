/*
 * Reads libyaml's events, because a gemspec has tags and aliases, which lib/formats/yaml.h rejects.
 * Ruby accepts many spellings of a key: a symbol, an alias, base64, a merge. `gem build` writes
 * none of them, and each could hide "extensions", so they make the gemspec unreadable here.
 */
#include "pkgcache/ecosystems/rubygems/gemspec.h"

#include <yaml.h>

#include "lib/package/license/names.h"

#define SPECIFICATION_TAG "!ruby/object:Gem::Specification"

enum {
    DEPTH_MAX = 32
};

struct gemspec_reader {
    yaml_parser_t parser;
    yaml_event_t event; /* the current event */
    unsigned depth;     /* the number of lists and maps that are open after it */
};

static void release_reader(struct gemspec_reader *reader)
{
    yaml_event_delete(&reader->event);
    yaml_parser_delete(&reader->parser);
}

static bool next_event(struct gemspec_reader *reader)
{
    yaml_event_delete(&reader->event);
    if (!yaml_parser_parse(&reader->parser, &reader->event))
        return false;

    const yaml_event_type_t type = reader->event.type;
    reader->depth += type == YAML_MAPPING_START_EVENT || type == YAML_SEQUENCE_START_EVENT;
    reader->depth -= type == YAML_MAPPING_END_EVENT || type == YAML_SEQUENCE_END_EVENT;
    return type != YAML_STREAM_END_EVENT && reader->depth <= DEPTH_MAX;
}

/* Returns false unless the event is a scalar with no tag. */
static bool read_text(const yaml_event_t *event, struct slice *text)
{
    if (event->type != YAML_SCALAR_EVENT || event->data.scalar.tag)
        return false;
    *text = (struct slice){(const char *)event->data.scalar.value, event->data.scalar.length};
    return true;
}

static bool is_list_boundary(const yaml_event_t *event)
{
    return event->type == YAML_SEQUENCE_START_EVENT || event->type == YAML_SEQUENCE_END_EVENT;
}

typedef void value_visitor(const yaml_event_t *event, struct package_contents *contents);

/* A gemspec does not say whether several licences are a choice, so all of them count. */
static void note_license(const yaml_event_t *event, struct package_contents *contents)
{
    struct slice text = SLICE(LICENSE_NOT_UNDERSTOOD);

    if (read_text(event, &text) || !is_list_boundary(event))
        license_append(&contents->license, "AND", text);
}

static void note_extension(const yaml_event_t *event, struct package_contents *contents)
{
    struct slice text;

    if (!is_list_boundary(event) && (!read_text(event, &text) || text.size > 0))
        contents->runs_code = true;
}

/* Reads the value of the key that is the current event. */
static int read_member(struct gemspec_reader *reader, struct package_contents *contents)
{
    value_visitor *visit = NULL;
    struct slice key;

    if (!read_text(&reader->event, &key) || !slice_is_alphanumeric_or(key, "_"))
        return -EBADMSG;
    if (slice_is(key, "licenses"))
        visit = note_license;
    else if (slice_is(key, "extensions"))
        visit = note_extension;
    do {
        if (!next_event(reader))
            return -EBADMSG;
        if (visit)
            visit(&reader->event, contents);
    } while (reader->depth > 1);
    return 0;
}

int rubygems_read_gemspec(struct slice file, struct package_contents *contents)
{
    CLEANUP(release_reader) struct gemspec_reader reader = {0};

    if (file.size == 0 || !yaml_parser_initialize(&reader.parser))
        return -EBADMSG;
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)file.data, file.size);
    do {
        if (!next_event(&reader))
            return -EBADMSG;
    } while (reader.event.type == YAML_STREAM_START_EVENT ||
             reader.event.type == YAML_DOCUMENT_START_EVENT);
    if (reader.event.type != YAML_MAPPING_START_EVENT ||
        !slice_is(slice_of((const char *)reader.event.data.mapping_start.tag), SPECIFICATION_TAG))
        return -EBADMSG;
    while (next_event(&reader)) {
        if (reader.depth == 0)
            return 0;
        if (read_member(&reader, contents) < 0)
            break;
    }
    return -EBADMSG;
}
