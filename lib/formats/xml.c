#include "lib/formats/xml.h"

#include <expat.h>

#include "lib/base/buffer.h"

#define DOCUMENT_SIZE_MAX (8 * MIB)

struct xml_walker {
    XML_Parser parser;
    xml_visitor *visit;
    void *context;
    struct buffer path, text, attributes;
};

struct slice xml_attribute(const struct xml_element *element, const char *name)
{
    struct slice rest = element->attributes, each, value;

    while (slice_cut(rest, '\0', &each, &rest) && slice_cut(rest, '\0', &value, &rest))
        if (slice_is(each, name))
            return value;
    return SLICE("");
}

static void on_start(void *context, const char *name, const char **attributes)
{
    struct xml_walker *walker = context;

    buffer_format(&walker->path, "/%s", name);
    buffer_clear(&walker->text);
    buffer_clear(&walker->attributes);
    for (; *attributes; attributes++)
        buffer_add(&walker->attributes, (struct slice){*attributes, strlen(*attributes) + 1});
    if (walker->path.failed || walker->attributes.failed)
        XML_StopParser(walker->parser, false);
}

static void on_text(void *context, const char *data, int size)
{
    struct buffer *text = &((struct xml_walker *)context)->text;

    buffer_add(text, slice_head((struct slice){data, (size_t)size}, text->limit - text->end));
}

static void on_end(void *context, const char *name)
{
    struct xml_walker *walker = context;

    if (walker->path.failed)
        return;
    walker->visit(walker->context, &(struct xml_element){buffer_slice(&walker->path),
                                                         slice_trim(buffer_slice(&walker->text)),
                                                         buffer_slice(&walker->attributes)});
    buffer_clear(&walker->attributes);
    buffer_truncate(&walker->path, buffer_size(&walker->path) - strlen(name) - 1);
    buffer_clear(&walker->text);
}

static void on_doctype(void *context, const char *name, const char *system, const char *public,
                       int has_subset)
{
    (void)name, (void)system, (void)public;
    if (has_subset)
        XML_StopParser(((struct xml_walker *)context)->parser, false);
}

int xml_walk(struct slice document, xml_visitor *visit, void *context)
{
    char path[2 * KIB], text[KIB];
    struct xml_walker walker = {
        .parser = XML_ParserCreate(NULL),
        .visit = visit,
        .context = context,
        .path = BUFFER_IN(path),
        .text = BUFFER_IN(text),
        .attributes = BUFFER_UP_TO(DOCUMENT_SIZE_MAX),
    };

    if (!walker.parser)
        return -ENOMEM;
    XML_SetUserData(walker.parser, &walker);
    XML_SetElementHandler(walker.parser, on_start, on_end);
    XML_SetCharacterDataHandler(walker.parser, on_text);
    XML_SetStartDoctypeDeclHandler(walker.parser, on_doctype);

    const bool is_read =
        document.size <= DOCUMENT_SIZE_MAX &&
        XML_Parse(walker.parser, document.data, (int)document.size, true) == XML_STATUS_OK;
    XML_ParserFree(walker.parser);
    buffer_free(&walker.attributes);
    return is_read ? 0 : -EBADMSG;
}
