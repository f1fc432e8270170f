unit_tests += {
  'postern-keeper': files(
    'keeper/guest/agent_checker_test.c',
    'keeper/backends/qmp_test.c',
    'keeper/files/tar_sanitizer_test.c',
  ),
}
