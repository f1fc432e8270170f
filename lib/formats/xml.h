/* Reads small XML documents, such as a POM, by the paths of their elements. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/slice.h"

struct xml_element {
    struct slice path; /* such as "/project/parent/version" */
    struct slice text; /* the start of it, trimmed */
    /* Names and values in turn, each ending in a NUL. Only an element with no children has them. */
    struct slice attributes;
};

/* Returns an empty slice if the element has no such attribute. */
struct slice xml_attribute(const struct xml_element *element, const char *name);

/* Gets each element when it ends. */
typedef void xml_visitor(void *context, const struct xml_element *element);

/* Fails for a document that is malformed, too large or too deep, or that declares entities. */
MUST_CHECK int xml_walk(struct slice document, xml_visitor *visit, void *context);
