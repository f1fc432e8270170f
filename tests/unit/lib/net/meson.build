lib_tests += files(
  'address_filter_test.c',
  'hostname_test.c',
  'rate_limiter_test.c',
  'proxy_protocol_test.c',
)
