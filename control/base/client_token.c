#include "control/base/client_token.h"

#include <openssl/evp.h>
#include <zlib.h>

#include "control/base/id.h"
#include "lib/base/cursor.h"
#include "lib/formats/base64.h"

#define REQUEST_MAX (256 * KIB)

enum {
    NONCE_SIZE = 12,
    TIME_SIZE = 8,
    TAG_SIZE = 16,
    SEALED_MAX = (CLIENT_TOKEN_MAX - sizeof(SHARED_TOKEN_PREFIX)) / 4 * 3,
    PLAIN_MAX = SEALED_MAX - NONCE_SIZE - TAG_SIZE,
};

static void replace_all(char *text, char from, char to)
{
    while ((text = strchr(text, from)))
        *text = to;
}

static void encode(struct slice sealed, char token[CLIENT_TOKEN_MAX + 1])
{
    char digits[CLIENT_TOKEN_MAX];

    base64_encode(sealed, digits, sizeof(digits));
    replace_all(digits, '+', '-');
    replace_all(digits, '/', '_');
    digits[strcspn(digits, "=")] = '\0';
    text_format(token, CLIENT_TOKEN_MAX + 1, SHARED_TOKEN_PREFIX "%s", digits);
}

/* Accepts only what encode() writes, because workers know a token by the digest of its text. */
static int decode(struct slice token, char sealed[SEALED_MAX + 1])
{
    char text[CLIENT_TOKEN_MAX + sizeof("===")];
    struct slice digits = token;

    if (!slice_strip_prefix(&digits, SHARED_TOKEN_PREFIX) ||
        !TEXT_FORMAT(text, "%.*s%.*s", SLICE_ARGS(digits), (int)(-digits.size % 4), "==="))
        return -EBADMSG;
    replace_all(text, '-', '+');
    replace_all(text, '_', '/');

    const int size = base64_decode(slice_of(text), sealed, SEALED_MAX + 1);
    if (size < 0)
        return -EBADMSG;
    encode((struct slice){sealed, (size_t)size}, text);
    return slice_is(token, text) ? size : -EBADMSG;
}

/* Writes `input.size` bytes to `out`. Encrypting fills in the tag, and decrypting checks it. */
static bool run_cipher(bool encrypts, const struct digest *key, struct slice nonce,
                       struct slice input, char *out, char tag[TAG_SIZE])
{
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    int size;
    const bool succeeded =
        cipher &&
        EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, key->bytes, (const uint8_t *)nonce.data,
                          encrypts) &&
        EVP_CipherUpdate(cipher, (uint8_t *)out, &size, (const uint8_t *)input.data,
                         (int)input.size) &&
        (encrypts || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, TAG_SIZE, tag)) &&
        EVP_CipherFinal_ex(cipher, (uint8_t *)out + size, &size) &&
        (!encrypts || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, TAG_SIZE, tag));

    EVP_CIPHER_CTX_free(cipher);
    return succeeded;
}

static void set_id(struct client_claims *claims, struct slice nonce)
{
    char digits[ID_DIGITS + 1];

    text_to_hex(digits, slice_head(nonce, ID_DIGITS / 2));
    TEXT_FORMAT(claims->id, "sb-%s", digits);
}

static int write_claims(const struct client_claims *claims, struct buffer *plain)
{
    CLEANUP(free_pointer) char *request = json_dumps(claims->request, JSON_COMPACT);
    char compressed[PLAIN_MAX - 2 * TIME_SIZE];
    uLongf size = sizeof(compressed);

    if (!request)
        return -ENOMEM;
    if (strlen(request) > REQUEST_MAX ||
        compress2((Bytef *)compressed, &size, (const Bytef *)request, strlen(request),
                  Z_BEST_COMPRESSION) != Z_OK)
        return -EMSGSIZE;
    buffer_add_integer(plain, claims->issued_us, TIME_SIZE);
    buffer_add_integer(plain, claims->expires_us, TIME_SIZE);
    buffer_add(plain, (struct slice){compressed, size});
    return 0;
}

int client_token_make(const struct token_keys *keys, struct client_claims *claims,
                      char token[CLIENT_TOKEN_MAX + 1])
{
    char nonce[NONCE_SIZE], tag[TAG_SIZE], encrypted[PLAIN_MAX];
    char plain_storage[PLAIN_MAX], sealed_storage[SEALED_MAX];
    struct buffer plain = BUFFER_IN(plain_storage), sealed = BUFFER_IN(sealed_storage);
    const int status = write_claims(claims, &plain);

    if (status < 0)
        return status;
    random_fill(nonce, sizeof(nonce));
    if (!run_cipher(true, &keys->all[0], SLICE_OF_OBJECT(nonce), buffer_slice(&plain), encrypted,
                    tag))
        return -ENOMEM;
    buffer_add(&sealed, SLICE_OF_OBJECT(nonce));
    buffer_add(&sealed, slice_head(SLICE_OF_OBJECT(encrypted), buffer_size(&plain)));
    buffer_add(&sealed, SLICE_OF_OBJECT(tag));
    encode(buffer_slice(&sealed), token);
    set_id(claims, SLICE_OF_OBJECT(nonce));
    return 0;
}

static int read_claims(struct slice plain, struct client_claims *claims)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(REQUEST_MAX);
    char *request = buffer_reserve(&text, REQUEST_MAX);
    struct cursor cursor = cursor_over(plain);
    uLongf size = REQUEST_MAX;

    if (!request)
        return -ENOMEM;
    claims->issued_us = cursor_integer(&cursor, TIME_SIZE);
    claims->expires_us = cursor_integer(&cursor, TIME_SIZE);
    if (cursor.failed || uncompress((Bytef *)request, &size, (const Bytef *)cursor.rest.data,
                                    cursor.rest.size) != Z_OK)
        return -EBADMSG;
    claims->request = json_parse((struct slice){request, size}, NULL);
    return claims->request ? 0 : -EBADMSG;
}

int client_token_open(const struct token_keys *keys, struct slice token,
                      struct client_claims *claims)
{
    char sealed[SEALED_MAX + 1], plain[PLAIN_MAX], tag[TAG_SIZE];
    const int size = decode(token, sealed);

    *claims = (struct client_claims){0};
    if (size <= NONCE_SIZE + TAG_SIZE)
        return -EBADMSG;

    struct cursor cursor = cursor_over((struct slice){sealed, (size_t)size});
    const struct slice nonce = cursor_bytes(&cursor, NONCE_SIZE);
    const struct slice encrypted = cursor_bytes(&cursor, cursor.rest.size - TAG_SIZE);

    slice_copy(cursor.rest, tag, sizeof(tag));
    set_id(claims, nonce);
    for (uint32_t i = 0; i < keys->count; i++)
        if (run_cipher(false, &keys->all[i], nonce, encrypted, plain, tag))
            return read_claims((struct slice){plain, encrypted.size}, claims);
    return -EBADMSG;
}
