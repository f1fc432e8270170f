#include "pkgcache/ecosystems/maven/metadata.h"

#include "lib/package/ecosystems/maven/version.h"

#include <expat.h>

#ifdef HAVE_EXPAT_64 /* this expat deprecates the 32-bit functions */
#define XML_GetCurrentByteIndex XML_GetCurrentByteIndex64
#define XML_GetCurrentByteCount XML_GetCurrentByteCount64
#endif

#define METADATA_MAX (4 * MIB)

enum {
    DEPTH_MAX = 16
};

/*
 * The state of one pass over the XML. Cataloguing and rendering look for the same few elements, and
 * rendering copies all the bytes between them unchanged.
 */
struct maven_xml_pass {
    struct transform *transform;
    struct index_view *view; /* NULL while cataloguing */
    XML_Parser parser;
    unsigned depth;
    bool is_metadata;
    size_t start, copied; /* offsets: the latest element's start, and the end of the copied input */
    struct buffer text;   /* the latest element's text */
};

static struct slice find_last_shown(struct index_view *view, bool wants_release)
{
    struct slice last = {0};
    struct catalog_item item;

    for (struct slice rest = keyed_records(view->catalog.bytes); view_next(view, &rest, &item);)
        if ((!wants_release || !slice_ends_with(item.key, "-SNAPSHOT")) &&
            (last.size == 0 || maven_compare(item.key, last) > 0))
            last = item.key;
    return last;
}

static void rewrite(struct maven_xml_pass *pass, const char *element, struct slice version)
{
    struct buffer *out = &pass->transform->out.text;
    struct catalog_item item;

    if (view_shows_key(pass->view, version, &item) || pass->start < pass->copied)
        return;

    const struct slice other = strcmp(element, "version") == 0
                                   ? SLICE("")
                                   : find_last_shown(pass->view, strcmp(element, "release") == 0);
    buffer_add(out,
               slice_skip(slice_head(pass->transform->source.bytes, pass->start), pass->copied));
    if (other.size > 0)
        buffer_format(out, "<%s>%.*s</%s>", element, SLICE_ARGS(other), element);
    pass->copied = (size_t)XML_GetCurrentByteIndex(pass->parser) +
                   (size_t)XML_GetCurrentByteCount(pass->parser);
}

static void on_start(void *context, const char *name, const char **attributes)
{
    struct maven_xml_pass *pass = context;

    (void)attributes;
    pass->is_metadata |= pass->depth == 0 && strcmp(name, "metadata") == 0;
    pass->start = (size_t)XML_GetCurrentByteIndex(pass->parser);
    buffer_clear(&pass->text);
    if (++pass->depth > DEPTH_MAX)
        XML_StopParser(pass->parser, false);
}

static void on_text(void *context, const char *data, int size)
{
    buffer_add(&((struct maven_xml_pass *)context)->text, (struct slice){data, (size_t)size});
}

static void on_end(void *context, const char *name)
{
    struct maven_xml_pass *pass = context;
    const struct slice version = slice_trim(buffer_slice(&pass->text));
    const bool is_listed = pass->depth == 4 && strcmp(name, "version") == 0;
    const bool is_choice =
        pass->depth == 3 && (strcmp(name, "latest") == 0 || strcmp(name, "release") == 0);
    const struct package package = {
        .part = PART_MENTION, .name = slice_of(pass->transform->name), .version = version};

    pass->depth--;
    if (pass->view && version.size > 0 && (is_listed || is_choice))
        rewrite(pass, name, version);
    else if (!pass->view && is_listed)
        catalog_add(pass->transform, &(struct catalog_item){version, .package = package}, true);
    buffer_clear(&pass->text);
}

static void refuse_doctype(void *context, const char *name, const char *system, const char *public,
                           int has_subset)
{
    (void)name, (void)system, (void)public, (void)has_subset;
    XML_StopParser(((struct maven_xml_pass *)context)->parser, false);
}

static int parse(struct maven_xml_pass *pass, struct error *error)
{
    const struct slice xml = pass->transform->source.bytes;
    char storage[KIB];

    if (!(pass->parser = XML_ParserCreate(NULL)))
        return FAIL_MEMORY(error);
    pass->text = BUFFER_IN(storage);
    XML_SetUserData(pass->parser, pass);
    XML_SetElementHandler(pass->parser, on_start, on_end);
    XML_SetCharacterDataHandler(pass->parser, on_text);
    XML_SetStartDoctypeDeclHandler(pass->parser, refuse_doctype);

    const bool is_read = xml.size <= METADATA_MAX &&
                         XML_Parse(pass->parser, xml.data, (int)xml.size, true) == XML_STATUS_OK;
    XML_ParserFree(pass->parser);
    pass->text = (struct buffer){0};
    return is_read && pass->is_metadata
               ? 0
               : FAIL(error, -EBADMSG, "the index is too large, or not Maven's metadata");
}

int maven_build_catalog(struct transform *transform, struct error *error)
{
    return catalog_finish(transform,
                          parse(&(struct maven_xml_pass){.transform = transform}, error));
}

int maven_render(struct index_view *view, struct error *error)
{
    struct maven_xml_pass pass = {&view->transform, .view = view};
    int status = parse(&pass, error);

    buffer_add(&view->transform.out.text, slice_skip(view->transform.source.bytes, pass.copied));
    return status;
}
