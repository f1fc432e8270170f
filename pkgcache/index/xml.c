#include "pkgcache/index/xml.h"

#include <expat.h>

#include "lib/base/buffer.h"
#include "lib/base/text.h"

#define DOCUMENT_SIZE_MAX (8 * MIB)

struct xml_walker {
    XML_Parser parser;
    xml_visitor *visit;
    void *context;
    struct buffer path, text;
    char type[32];
};

static void on_start(void *context, const char *name, const char **attributes)
{
    struct xml_walker *walker = context;

    buffer_format(&walker->path, "/%s", name);
    buffer_clear(&walker->text);
    walker->type[0] = '\0';
    for (; attributes[0]; attributes += 2)
        if (strcmp(attributes[0], "type") == 0)
            TEXT_COPY(walker->type, slice_of(attributes[1]));
    if (walker->path.failed)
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
    walker->visit(walker->context, buffer_slice(&walker->path), slice_of(walker->type),
                  slice_trim(buffer_slice(&walker->text)));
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
    struct xml_walker walker = {XML_ParserCreate(NULL), visit,           context,
                                BUFFER_IN(path),        BUFFER_IN(text), ""};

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
    return is_read ? 0 : -EBADMSG;
}
