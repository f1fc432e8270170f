#include "proxyd/sniff/resemblance.h"

#include "tests/unit/unit.h"

static void describe(struct slice input, struct buffer *out)
{
    static const char *const names[] = {
        [RESEMBLANCE_NONE] = "no", [RESEMBLANCE_UNDECIDED] = "maybe", [RESEMBLANCE_FOUND] = "yes"};

    buffer_add_text(out, names[resemblance_to_http(input)]);
}

TEST(anything_that_a_lenient_server_takes_for_a_request_resembles_http)
{
    static const struct example examples[] = {
        {"GET / HTTP/1.1\r\n", "yes"},
        {"\r\n\r\nGET / HTTP/1.1\r\n", "yes"},
        {"get\t/  http/1.1\n", "yes"},
        {"M-SEARCH * HTTP/1.1\r\n", "yes"},
        {"PRI * HTTP/2.0\r\n", "yes"},
        {"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA / HTTP/1.1\r\n",
         "yes"},
        {"GET http://b.test/\r\n", "yes"},
        {"GET key\r\n", "no"},
        {"GET / HT", "maybe"},
        {"\r\n", "maybe"},
        {"SSH-2.0-OpenSSH_9.2\r\n", "no"},
        {"EHLO a.test\r\n", "no"},
        {"*1\r\n$4\r\nPING\r\n", "no"},
        {"\x10\x0c", "no"},
    };
    assert_examples(describe, examples);
}

TEST(unusual_starts_of_tls_resemble_it)
{
    assert_int_equal(resemblance_to_tls(SLICE("\x16\x00\x00\x00\x40\x01")), RESEMBLANCE_FOUND);
    assert_int_equal(resemblance_to_tls(SLICE("\x15\x03\x03\x00\x02\x01\x5a")), RESEMBLANCE_FOUND);
    assert_int_equal(resemblance_to_tls(SLICE("\x80\x2e\x01\x03\x03\x00")), RESEMBLANCE_FOUND);
    assert_int_equal(resemblance_to_tls(SLICE("\x15\x03")), RESEMBLANCE_UNDECIDED);
    /* PostgreSQL's request for TLS. */
    assert_int_equal(resemblance_to_tls(SLICE("\x00\x00\x00\x08\x04\xd2\x16\x2f")),
                     RESEMBLANCE_NONE);
}
