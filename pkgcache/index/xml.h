/* Reads small XML documents, such as a POM, by the paths of their elements. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/slice.h"

/*
 * Gets each element when it ends. `path` is like "/project/parent/version", `type` is the element's
 * attribute of that name, and `text` is the start of its trimmed text.
 */
typedef void xml_visitor(void *context, struct slice path, struct slice type, struct slice text);

/* Fails for a document that is malformed, too large or too deep, or that declares entities. */
MUST_CHECK int xml_walk(struct slice document, xml_visitor *visit, void *context);
