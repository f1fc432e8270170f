unit_tests += {
  'postern-keeper': files(
    'keeper/backends/firecracker_api_test.c',
    'keeper/backends/qmp_test.c',
    'keeper/files/tar_sanitizer_test.c',
    'keeper/guest/agent_checker_test.c',
    'keeper/lifecycle_test.c',
  ),
}
