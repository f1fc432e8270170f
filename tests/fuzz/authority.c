/* Names, authorities and URLs: what parses has one spelling, which parses to the same. */
#include "lib/net/authority.h"

#include "lib/base/buffer.h"
#include "tests/fuzz/fuzz.h"

static void check_name(struct slice input)
{
    struct address address;
    struct hostname name;

    if (hostname_parse(input, &name) < 0)
        return;
    slice_strip_suffix(&input, ".");
    INVARIANT(slice_equal_nocase(input, hostname_slice(&name)));
    INVARIANT(strspn(name.text, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == name.length);
    INVARIANT(!strstr(name.text, "..") && name.text[0] != '.' && name.text[name.length - 1] != '.');
    INVARIANT(address_parse(input, &address) < 0);
}

static void check_authority(const struct authority *authority)
{
    struct authority_text text = authority_format(authority, 0);
    struct authority again;

    INVARIANT(authority_parse(slice_of(text.text), &again) == 0);
    INVARIANT(authority_same_host(authority, &again) && authority->port == again.port);
}

static void check_range(struct slice input)
{
    struct ip_range range, again;

    if (ip_range_parse(input, &range) < 0)
        return;
    INVARIANT(ip_range_contains(&range, &range.first));
    INVARIANT(ip_range_parse(slice_of(ip_range_format(&range).text), &again) == 0);
    INVARIANT(address_equal(&range.first, &again.first) && range.bits == again.bits);
}

static void check_escapes(struct slice input)
{
    char decoded[256], again[sizeof(decoded)], storage[4 * sizeof(decoded)];
    struct buffer encoded = BUFFER_IN(storage);

    if (url_decode(input, decoded, sizeof(decoded)) < 0)
        return;
    url_encode(&encoded, slice_of(decoded), "/");
    INVARIANT(url_decode(buffer_slice(&encoded), again, sizeof(again)) == 0);
    INVARIANT(strcmp(decoded, again) == 0);
}

static void fuzz_one(struct slice input)
{
    struct authority authority;
    struct url url;

    check_name(input);
    check_range(input);
    check_escapes(input);
    if (authority_parse(input, &authority) == 0)
        check_authority(&authority);
    if (url_parse(input, &url) == 0) {
        check_authority(&url.authority);
        INVARIANT(url.authority.port != 0);
        INVARIANT(url.path.size == 0 || url.path.data[0] == '/' || url.path.data[0] == '?');
    }
}
