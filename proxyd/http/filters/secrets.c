#include "proxyd/http/filters/secrets.h"

#include "lib/base/base64.h"
#include "lib/net/authority.h"

#define BASIC_MAX ((size_t)2 * SECRET_VALUE_MAX)

/* What origins show to people, store or act on, and no credential is ever sent in. */
static bool is_display_field(struct slice name)
{
    static const char *const starts[] = {
        "accept",     "content-",    "if-",          "origin",       "range",     "referer",
        "user-agent", "x-amz-meta-", "x-forwarded-", "x-goog-meta-", "x-ms-meta-"};

    for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
        if (slice_strip_prefix_nocase(&name, starts[i]))
            return true;
    return false;
}

/* Returns the field's value, or for Basic credentials what they decode to, and then sets `encoded`.
 */
static struct slice read_value(const struct http_field *field, char decoded[BASIC_MAX],
                               struct slice *encoded)
{
    struct slice rest = field->value;

    *encoded = (struct slice){0};
    if (is_display_field(field->name))
        return SLICE("");
    if (!slice_strip_prefix_nocase(&rest, "Basic ") ||
        !base64_decode_text(slice_trim(rest), decoded, BASIC_MAX))
        return field->value;
    *encoded = slice_trim(rest);
    return slice_of(decoded);
}

static uint16_t find_placeholders(const struct sandbox *sandbox, uint16_t secrets,
                                  struct slice text)
{
    unsigned found = 0;

    for (unsigned i = 0; secrets >> i && text.size >= sizeof(struct placeholder) - 1; i++)
        if ((secrets >> i & 1) && slice_contains(text, sandbox->placeholders[i].text))
            found |= 1U << i;
    return (uint16_t)found;
}

static const struct policy *policy_of(const struct sandbox *sandbox)
{
    return sandbox->member.judge.layers[LAYER_OWN];
}

static const char *variable_of(const struct sandbox *sandbox, unsigned index)
{
    return policy_strings(policy_of(sandbox)) + policy_of(sandbox)->secrets[index].variable;
}

/* Empty if it has none. */
static struct slice value_of(const struct sandbox *sandbox, unsigned index)
{
    const struct secret *secret = vault_find(&sandbox->proxy->vault, sandbox->member.handle,
                                             &policy_of(sandbox)->secrets[index].binding);
    return secret ? (struct slice){secret->value, secret->size} : SLICE("");
}

const char *swap_find_missing(const struct sandbox *sandbox, uint16_t secrets,
                              const struct http_head *request)
{
    char decoded[BASIC_MAX];
    struct slice encoded;

    for (unsigned i = 0; secrets >> i; i++) {
        if (!(secrets >> i & 1) || value_of(sandbox, i).size > 0)
            continue;
        for (size_t n = 0; n < request->fields.count; n++)
            if (find_placeholders(sandbox, (uint16_t)(1U << i),
                                  read_value(&request->fields.items[n], decoded, &encoded)))
                return variable_of(sandbox, i);
    }
    return NULL;
}

void swap_init(struct swap *swap)
{
    *swap = (struct swap){.text = BUFFER_SENSITIVE(2 * HTTP_HEAD_MAX)};
    scrubber_init(&swap->scrubber);
}

void swap_free(struct swap *swap)
{
    scrubber_free(&swap->scrubber);
    buffer_free(&swap->text);
}

static void fill_in(const struct sandbox *sandbox, uint16_t secrets, struct slice text,
                    struct buffer *out)
{
    while (text.size > 0) {
        unsigned i = 0;
        while (secrets >> i &&
               !((secrets >> i & 1) && slice_strip_prefix(&text, sandbox->placeholders[i].text)))
            i++;
        if (secrets >> i) {
            buffer_add(out, value_of(sandbox, i));
        } else {
            buffer_add(out, slice_head(text, 1));
            text = slice_skip(text, 1);
        }
    }
}

/* An echo of the credentials would be base64, which the value's own text does not match. */
static void fill_in_basic(struct swap *swap, const struct sandbox *sandbox, uint16_t secrets,
                          struct slice decoded, struct slice original)
{
    CLEANUP(buffer_free) struct buffer plain = BUFFER_SENSITIVE(BASIC_MAX);

    fill_in(sandbox, secrets, decoded, &plain);
    buffer_add_text(&swap->text, "Basic ");

    const size_t size = (buffer_size(&plain) + 2) / 3 * 4;
    char *room = buffer_reserve(&swap->text, size + 1);
    if (plain.failed || !room || !base64_encode(buffer_slice(&plain), room, size + 1) ||
        scrubber_add(&swap->scrubber, (struct slice){room, size}, original) < 0)
        swap->text.failed = true;
    else
        buffer_commit(&swap->text, size);
}

/* The text may move as it grows, so changed values are known by their sizes until it is whole. */
static int point_into_text(const struct swap *swap, struct slice **changed, size_t count)
{
    struct slice rest = buffer_slice(&swap->text);

    for (size_t i = 0; i < count; i++) {
        *changed[i] = slice_head(rest, changed[i]->size);
        rest = slice_skip(rest, changed[i]->size);
    }
    return swap->text.failed ? -EMSGSIZE : 0;
}

/* What is compressed cannot be searched. */
static void ask_for_plain_text(struct http_fields *fields)
{
    http_field_remove(fields, "Accept-Encoding");
    http_field_remove(fields, "Grpc-Accept-Encoding");
    http_field_remove(fields, "Sec-WebSocket-Extensions");
    if (fields->count < HTTP_FIELDS_MAX)
        http_field_add(fields, "Accept-Encoding", SLICE("identity"));
}

/* As it is, as a URL would have it, and as JSON would, with its slashes escaped as some writers do.
 */
static int watch_for(struct scrubber *scrubber, struct slice value, struct slice placeholder)
{
    CLEANUP(buffer_free)
    struct buffer in_url = BUFFER_SENSITIVE((size_t)3 * SECRET_VALUE_MAX), in_json = in_url;
    int status = scrubber_add(scrubber, value, placeholder);

    if (status < 0 || slice_is_alphanumeric_or(value, "-._~"))
        return status;
    url_encode(&in_url, value, "");
    for (size_t i = 0; i < value.size; i++) {
        buffer_add_text(&in_json, strchr("\"\\/", value.data[i]) ? "\\" : "");
        buffer_add(&in_json, slice_head(slice_skip(value, i), 1));
    }
    if (in_url.failed || in_json.failed ||
        scrubber_add(scrubber, buffer_slice(&in_url), placeholder) < 0)
        return -ENOMEM;
    return scrubber_add(scrubber, buffer_slice(&in_json), placeholder);
}

int swap_request(struct swap *swap, const struct sandbox *sandbox, uint16_t secrets,
                 struct http_head *request)
{
    struct slice *changed[HTTP_FIELDS_MAX], encoded;
    char decoded[BASIC_MAX];
    size_t count = 0;

    ask_for_plain_text(&request->fields);
    for (unsigned i = 0; secrets >> i; i++)
        if ((secrets >> i & 1) && value_of(sandbox, i).size > 0 &&
            watch_for(&swap->scrubber, value_of(sandbox, i),
                      slice_of(sandbox->placeholders[i].text)) < 0)
            return -ENOMEM;
    for (struct http_field *field = request->fields.items;
         field < request->fields.items + request->fields.count; field++) {
        const struct slice text = read_value(field, decoded, &encoded);
        const uint16_t found = find_placeholders(sandbox, secrets, text);
        const size_t before = buffer_size(&swap->text);
        if (!found)
            continue;
        if (encoded.data)
            fill_in_basic(swap, sandbox, found, text, encoded);
        else
            fill_in(sandbox, found, text, &swap->text);
        swap->used |= found;
        field->value.size = buffer_size(&swap->text) - before;
        changed[count++] = &field->value;
    }
    return point_into_text(swap, changed, count);
}

int swap_back(struct swap *swap, struct http_fields *fields, struct slice *phrase)
{
    struct slice *changed[2 * HTTP_FIELDS_MAX + 1];
    const bool kept_size = swap->scrubber.keeps_size;
    size_t count = 0;

    buffer_clear(&swap->text);
    swap->scrubber.keeps_size = false;
    for (size_t i = 0; i <= 2 * fields->count; i++) {
        struct slice *text = i == 2 * fields->count ? phrase
                             : i % 2                ? &fields->items[i / 2].value
                                                    : &fields->items[i / 2].name;
        const size_t before = buffer_size(&swap->text);
        if (!text || !scrubber_finds(&swap->scrubber, *text))
            continue;
        scrubber_feed(&swap->scrubber, *text, &swap->text);
        scrubber_finish(&swap->scrubber, &swap->text);
        text->size = buffer_size(&swap->text) - before;
        changed[count++] = text;
    }
    swap->scrubber.keeps_size = kept_size;
    return point_into_text(swap, changed, count);
}
