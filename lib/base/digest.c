#include "lib/base/digest.h"

#include <openssl/evp.h>

#include "lib/base/text.h"

struct hasher {
    EVP_MD *algorithm;
    EVP_MD_CTX *context;
};

struct hasher *hasher_new(void)
{
    struct hasher *hasher = calloc(1, sizeof(*hasher));
    if (!hasher)
        return NULL;

    hasher->algorithm = EVP_MD_fetch(NULL, "SHA256", NULL);
    hasher->context = EVP_MD_CTX_new();
    if (!hasher->algorithm || !hasher->context ||
        !EVP_DigestInit_ex2(hasher->context, hasher->algorithm, NULL))
        hasher_free(&hasher);
    return hasher;
}

void hasher_free(struct hasher **hasher)
{
    if (!*hasher)
        return;
    EVP_MD_CTX_free((*hasher)->context);
    EVP_MD_free((*hasher)->algorithm);
    free(*hasher);
    *hasher = NULL;
}

void hasher_add(struct hasher *hasher, struct slice bytes)
{
    INVARIANT(EVP_DigestUpdate(hasher->context, bytes.data, bytes.size));
}

struct digest hasher_finish(struct hasher *hasher)
{
    struct digest digest;

    INVARIANT(EVP_DigestFinal_ex(hasher->context, digest.bytes, NULL));
    INVARIANT(EVP_DigestInit_ex2(hasher->context, NULL, NULL));
    return digest;
}

struct digest digest_of(struct slice bytes)
{
    struct digest digest;

    INVARIANT(EVP_Digest(bytes.data, bytes.size, digest.bytes, NULL, EVP_sha256(), NULL));
    return digest;
}

bool digest_equal(const struct digest *a, const struct digest *b)
{
    return memcmp(a->bytes, b->bytes, sizeof(a->bytes)) == 0;
}

struct digest_hex digest_format(const struct digest *digest)
{
    struct digest_hex hex;
    text_to_hex(hex.text, SLICE_OF_OBJECT(digest->bytes));
    return hex;
}

int digest_parse(struct slice hex, struct digest *digest)
{
    return text_from_hex(hex, digest->bytes, sizeof(digest->bytes));
}
