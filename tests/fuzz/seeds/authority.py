SEEDS = [
    b"BAD.wild.test.",
    b"bad.test\0.wild.test",
    b".".join([b"a" * 63] * 3 + [b"b" * 61]) + b":65535",
    b"192.0.2.1:443",
    b"0x7f.1",
    b"[2001:db8::1]:8443",
    b"::ffff:192.0.2.1",
    b"192.0.2.0/24",
    b"2001:db8::/32",
    b"https://ok.test:8443/a%2Fb?c=d",
    b"http://user@ok.test/",
]
