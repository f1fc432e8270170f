unit_tests += {
  'postern-pkgcache': files(
    'apt_test.c',
    'examine_test.c',
    'go_test.c',
    'index_test.c',
    'rubygems_test.c',
    'oci_test.c',
    'npm_test.c',
    'nuget_test.c',
    'pypi_test.c',
    'maven_test.c',
  ),
}
