/*
 * The database has one row for each PKCS #11 object, and one column for each attribute, named "a"
 * and the attribute's number in hexadecimal. Numbers are stored as four bytes, big-endian.
 */
#include "keyd/nss_store.h"

#include <openssl/md5.h>
#include <openssl/sha.h>
#include <openssl/x509.h>
#include <sqlite3.h>

#define CLASS "a0"
#define IS_TOKEN "a1"
#define IS_PRIVATE "a2"
#define LABEL "a3"
#define VALUE "a11"
#define CERTIFICATE_TYPE "a80"
#define ISSUER "a81"
#define SERIAL "a82"
#define SUBJECT "a101"
#define KEY_ID "a102"
#define IS_MODIFIABLE "a170"
#define EMAIL "ace534352"
#define TRUST_FOR_SERVERS "ace536358"
#define TRUST_FOR_OTHER_USES "ace536359, ace53635a, ace53635b"
#define IS_STEP_UP "ace536360"
#define SHA1_HASH "ace5363b4"
#define MD5_HASH "ace5363b5"

#define CLASS_CERTIFICATE "x'00000001'"
#define CLASS_TRUST "x'ce534353'"
#define TYPE_X509 "x'00000000'"
#define TRUSTED_CA "x'ce534352'"
#define MUST_VERIFY "x'ce534353'"

#define COMMON_COLUMNS                                                                             \
    "id, " CLASS ", " IS_TOKEN ", " IS_PRIVATE ", " IS_MODIFIABLE ", " LABEL ", " ISSUER ","       \
    " " SERIAL
#define CERTIFICATE_COLUMNS CERTIFICATE_TYPE ", " VALUE ", " SUBJECT ", " KEY_ID
#define TRUST_COLUMNS                                                                              \
    TRUST_FOR_SERVERS ", " TRUST_FOR_OTHER_USES ", " IS_STEP_UP ", " SHA1_HASH ", " MD5_HASH
#define COMMON_VALUES "x'01', x'00', x'00', CAST('Postern' AS BLOB), ?1, ?2"

/* The statements' parameters, from ?1. */
enum certificate_part {
    PART_ISSUER,
    PART_SERIAL,
    PART_DER,
    PART_SUBJECT,
    PART_SHA1,
    PART_MD5,
    PART_COUNT,
};

static const char *const statements[] = {
    "PRAGMA page_size = 1024",
    "CREATE TABLE nssPublic (" COMMON_COLUMNS ", " CERTIFICATE_COLUMNS ", " TRUST_COLUMNS ", " EMAIL
    ")",
    "INSERT INTO nssPublic (" COMMON_COLUMNS ", " CERTIFICATE_COLUMNS ") "
    "VALUES (1, " CLASS_CERTIFICATE ", " COMMON_VALUES ", " TYPE_X509 ", ?3, ?4, ?5)",
    "INSERT INTO nssPublic (" COMMON_COLUMNS ", " TRUST_COLUMNS ") "
    "VALUES (2, " CLASS_TRUST ", " COMMON_VALUES ", " TRUSTED_CA ", " MUST_VERIFY ", " MUST_VERIFY
    ", " MUST_VERIFY ", x'00', ?5, ?6)",
};

static bool run(sqlite3 *database, const char *text, const struct slice parts[PART_COUNT])
{
    sqlite3_stmt *statement = NULL;
    int status = sqlite3_prepare_v2(database, text, -1, &statement, NULL);

    for (int i = 0; status == SQLITE_OK && i < sqlite3_bind_parameter_count(statement); i++)
        status =
            sqlite3_bind_blob(statement, i + 1, parts[i].data, (int)parts[i].size, SQLITE_STATIC);
    if (status == SQLITE_OK)
        status = sqlite3_step(statement);
    sqlite3_finalize(statement);
    return status == SQLITE_DONE;
}

static void write_database(const struct slice parts[PART_COUNT], struct buffer *out)
{
    sqlite3 *database = NULL;
    sqlite3_int64 size = 0;
    bool is_written = sqlite3_open(":memory:", &database) == SQLITE_OK;

    for (size_t i = 0; is_written && i < ARRAY_SIZE(statements); i++)
        is_written = run(database, statements[i], parts);

    unsigned char *bytes = is_written ? sqlite3_serialize(database, "main", &size, 0) : NULL;
    if (bytes)
        buffer_add(out, (struct slice){(const char *)bytes, (size_t)size});
    out->failed |= !bytes;
    sqlite3_free(bytes);
    sqlite3_close(database);
}

static struct slice der_of_name(const X509_NAME *name)
{
    const unsigned char *der = NULL;
    size_t size = 0;

    X509_NAME_get0_der(name, &der, &size);
    return (struct slice){(const char *)der, size};
}

void nss_store_write(struct slice certificate, struct buffer *out)
{
    const unsigned char *next = (const unsigned char *)certificate.data;
    X509 *x509 = d2i_X509(NULL, &next, (long)certificate.size);
    unsigned char *serial = NULL, sha1[SHA_DIGEST_LENGTH], md5[MD5_DIGEST_LENGTH] = {0};
    const int serial_size = x509 ? i2d_ASN1_INTEGER(X509_get0_serialNumber(x509), &serial) : 0;

    if (serial_size > 0 && X509_digest(x509, EVP_sha1(), sha1, NULL)) {
        X509_digest(x509, EVP_md5(), md5,
                    NULL); /* NSS does without it, where MD5 is switched off */
        write_database(
            (const struct slice[PART_COUNT]){
                [PART_ISSUER] = der_of_name(X509_get_issuer_name(x509)),
                [PART_SERIAL] = {(const char *)serial, (size_t)serial_size},
                [PART_DER] = certificate,
                [PART_SUBJECT] = der_of_name(X509_get_subject_name(x509)),
                [PART_SHA1] = SLICE_OF_OBJECT(sha1),
                [PART_MD5] = SLICE_OF_OBJECT(md5),
            },
            out);
    } else {
        out->failed = true;
    }
    OPENSSL_free(serial);
    X509_free(x509);
}
