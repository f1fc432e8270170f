#include "pkgcache/s3/object.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

enum {
    LENGTH_WIDTH = 4
};

void s3_object_url(const struct s3_bucket *bucket, const char *key, char *url, size_t size)
{
    const struct digest name = digest_of(slice_of(key));
    text_format(url, size, "%s/cache/1/%s", bucket->url, digest_format(&name).text);
}

static bool sign(struct slice packed, const char *signing_key, struct digest *signature)
{
    return HMAC(EVP_sha256(), signing_key, (int)strlen(signing_key), (const uint8_t *)packed.data,
                packed.size, signature->bytes, NULL) != NULL;
}

void s3_object_write_header(const char *key, const struct store_entry *entry,
                            const char *signing_key, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer packed = BUFFER_UP_TO(S3_HEADER_MAX);
    struct digest signature = {0};

    store_entry_pack(key, entry, &packed);
    out->failed |= packed.failed || !sign(buffer_slice(&packed), signing_key, &signature);
    buffer_add_prefixed(out, buffer_slice(&packed), LENGTH_WIDTH);
    buffer_add(out, SLICE_OF_OBJECT(signature));
}

int s3_object_read_header(struct slice *object, const char *key, const char *signing_key,
                          struct store_entry *entry)
{
    struct cursor cursor = cursor_over(slice_head(*object, S3_HEADER_MAX));
    const struct slice packed = cursor_prefixed(&cursor, LENGTH_WIDTH);
    const struct slice signature = cursor_bytes(&cursor, sizeof(struct digest));
    struct digest expected;
    char written[KEY_MAX];

    if (cursor.failed)
        return object->size < S3_HEADER_MAX ? -EAGAIN : -EBADMSG;
    if (signing_key[0] && (!sign(packed, signing_key, &expected) ||
                           CRYPTO_memcmp(&expected, signature.data, sizeof(expected)) != 0))
        return -EBADMSG;
    if (!store_entry_unpack(packed, written, entry) || strcmp(written, key) != 0)
        return -EBADMSG;
    *object = slice_skip(*object, LENGTH_WIDTH + packed.size + signature.size);
    return 0;
}
