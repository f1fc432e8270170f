#include "lib/base/hash.h"

#include <endian.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>

#include "tests/unit/unit.h"

TEST(the_keyed_hash_agrees_with_the_siphash_of_openssl)
{
    char input[70];
    struct hash_key key;
    size_t output_size = sizeof(uint64_t);
    const OSSL_PARAM parameters[] = {OSSL_PARAM_construct_size_t(OSSL_MAC_PARAM_SIZE, &output_size),
                                     OSSL_PARAM_END};

    for (size_t size = 0; size <= sizeof(input); size++) {
        uint64_t expected;
        for (size_t i = 0; i < size; i++)
            input[i] = (char)unit_random(256);
        for (size_t i = 0; i < sizeof(key); i++)
            ((uint8_t *)&key)[i] = (uint8_t)unit_random(256);

        const uint64_t key_bytes[] = {htole64(key.words[0]), htole64(key.words[1])};
        assert_non_null(EVP_Q_mac(NULL, "SIPHASH", NULL, NULL, parameters, key_bytes,
                                  sizeof(key_bytes), (const uint8_t *)input, size,
                                  (uint8_t *)&expected, sizeof(expected), NULL));
        assert_int_equal(hash_keyed(&key, (struct slice){input, size}), le64toh(expected));
    }
}
