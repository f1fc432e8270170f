#include "lib/package/checksum.h"

#include <errno.h>
#include <openssl/evp.h>

#include "lib/base/text.h"

static const struct {
    const char *name;
    size_t size;
} kinds[CHECKSUM_KINDS] = {{"md5", 16},    {"sha1", 20}, {"sha256", 32}, {"sha384", 48},
                           {"sha512", 64}, {"h1", 32},   {"nuget", 64},  {"git", 20}};

const char *checksum_name(enum checksum_kind kind)
{
    return kinds[kind].name;
}

int checksum_find_kind(struct slice name)
{
    for (int kind = 0; kind < CHECKSUM_KINDS; kind++)
        if (slice_is_nocase(name, kinds[kind].name))
            return kind;
    return -ENOENT;
}

struct slice checksums_get(const struct checksums *sums, enum checksum_kind kind)
{
    return (struct slice){(const char *)sums->values[kind],
                          sums->kinds >> kind & 1 ? kinds[kind].size : 0};
}

enum checksum_kind checksum_strongest(unsigned bits)
{
    enum checksum_kind kind = CHECKSUM_KINDS - 1;

    while (kind > 0 && !(bits >> kind & 1))
        kind--;
    return kind;
}

void checksums_set(struct checksums *sums, enum checksum_kind kind, struct slice bytes)
{
    slice_copy(bytes, sums->values[kind], kinds[kind].size);
    sums->kinds |= 1U << kind;
}

bool checksums_add(struct checksums *sums, enum checksum_kind kind, struct slice value)
{
    const size_t size = kinds[kind].size;
    uint8_t bytes[CHECKSUM_SIZE_MAX + 2];
    bool is_valid =
        value.size == (size + 2) / 3 * 4
            ? slice_is_alphanumeric_or(value, "+/=") &&
                  EVP_DecodeBlock(bytes, (const uint8_t *)value.data, (int)value.size) > 0
            : text_from_hex(value, bytes, size) == 0;

    if (is_valid)
        checksums_set(sums, kind, (struct slice){(const char *)bytes, size});
    return is_valid;
}

bool checksums_add_named(struct checksums *sums, struct slice text)
{
    size_t size = 0;

    while (size < text.size && ascii_is_alphanumeric(text.data[size]))
        size++;

    int kind = checksum_find_kind(slice_head(text, size));
    return kind >= 0 && checksums_add(sums, (enum checksum_kind)kind, slice_skip(text, size + 1));
}

void checksums_merge(struct checksums *sums, const struct checksums *more)
{
    for (enum checksum_kind kind = 0; kind < CHECKSUM_KINDS; kind++)
        if ((more->kinds & ~sums->kinds) >> kind & 1)
            checksums_set(sums, kind, checksums_get(more, kind));
}

bool checksums_differ(const struct checksums *a, const struct checksums *b)
{
    for (enum checksum_kind kind = 0; kind < CHECKSUM_KINDS; kind++)
        if (((a->kinds & b->kinds) >> kind & 1) &&
            !slice_equal(checksums_get(a, kind), checksums_get(b, kind)))
            return true;
    return false;
}

struct checksum_text checksums_format(const struct checksums *sums, enum checksum_kind kind)
{
    struct checksum_text named;

    TEXT_FORMAT(named.text, "%s:", kinds[kind].name);
    text_to_hex(named.text + strlen(named.text), checksums_get(sums, kind));
    return named;
}

struct checksum_text checksums_hex(const struct checksums *sums, enum checksum_kind kind)
{
    struct checksum_text hex;

    text_to_hex(hex.text, checksums_get(sums, kind));
    return hex;
}

void checksums_pack(const struct checksums *sums, struct buffer *out)
{
    buffer_add_integer(out, sums->kinds, 1);
    for (enum checksum_kind kind = 0; kind < CHECKSUM_KINDS; kind++)
        buffer_add(out, checksums_get(sums, kind));
}

void checksums_unpack(struct cursor *cursor, struct checksums *sums)
{
    const unsigned listed = cursor_u8(cursor);

    sums->kinds = 0;
    for (enum checksum_kind kind = 0; kind < CHECKSUM_KINDS; kind++) {
        struct slice bytes = cursor_bytes(cursor, listed >> kind & 1 ? kinds[kind].size : 0);
        if (bytes.size > 0)
            checksums_set(sums, kind, bytes);
    }
}

int multi_hasher_start(struct multi_hasher *hasher, unsigned bits)
{
    for (size_t kind = 0; kind < ARRAY_SIZE(hasher->contexts); kind++)
        if ((bits >> kind & 1) &&
            (!(hasher->contexts[kind] = EVP_MD_CTX_new()) ||
             !EVP_DigestInit_ex2(hasher->contexts[kind], EVP_get_digestbyname(kinds[kind].name),
                                 NULL)))
            return -ENOMEM;
    return 0;
}

void multi_hasher_add(struct multi_hasher *hasher, struct slice bytes)
{
    for (size_t kind = 0; kind < ARRAY_SIZE(hasher->contexts); kind++)
        if (hasher->contexts[kind])
            INVARIANT(EVP_DigestUpdate(hasher->contexts[kind], bytes.data, bytes.size));
}

void multi_hasher_finish(struct multi_hasher *hasher, struct checksums *sums)
{
    for (size_t kind = 0; kind < ARRAY_SIZE(hasher->contexts); kind++) {
        if (!hasher->contexts[kind])
            continue;
        INVARIANT(EVP_DigestFinal_ex(hasher->contexts[kind], sums->values[kind], NULL));
        sums->kinds |= 1U << kind;
    }
    multi_hasher_free(hasher);
}

void multi_hasher_free(struct multi_hasher *hasher)
{
    for (size_t kind = 0; kind < ARRAY_SIZE(hasher->contexts); kind++) {
        EVP_MD_CTX_free(hasher->contexts[kind]);
        hasher->contexts[kind] = NULL;
    }
}
