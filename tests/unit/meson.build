# One executable for each key of `parts`. To add tests, add their file here: see unit.h.
unit_tests = {
  'lib': files(
    'lib/audit/recorder_test.c',
    'lib/audit/redact_test.c',
    'lib/audit/ring_test.c',
    'lib/audit/walk_test.c',
    'lib/audit/window_test.c',
    'lib/base/buffer_test.c',
    'lib/base/database_test.c',
    'lib/base/share_test.c',
    'lib/base/units_test.c',
    'lib/config/config_test.c',
    'lib/confine/cgroup_test.c',
    'lib/dns/ledger_test.c',
    'lib/files/archive_test.c',
    'lib/files/held_test.c',
    'lib/files/manifest_test.c',
    'lib/http/client_test.c',
    'lib/http/head_test.c',
    'lib/http/server_test.c',
    'lib/http/websocket_test.c',
    'lib/ipc/lasting_test.c',
    'lib/net/guard_test.c',
    'lib/net/name_test.c',
    'lib/package/rules_test.c',
    'lib/package/vectors_test.c',
    'lib/policy/compile_test.c',
    'lib/policy/decide_test.c',
    'lib/policy/request_test.c',
  ),
  'postern-auditd': files('auditd/alerts_test.c'),
  'postern-control': files('control/backlog_test.c'),
  'postern-keeper': files(
    'microvm/keeper/dialogue_test.c',
    'microvm/keeper/qmp_test.c',
    'microvm/keeper/sieve_test.c',
  ),
  'postern-pkgcache': files('pkgcache/apt_test.c', 'pkgcache/index_test.c'),
}

cmocka = dependency('cmocka')
harness = static_library('unit', 'unit.c', dependencies: [postern, cmocka])
foreach name, sources : unit_tests
  executable('unit-' + name, sources, link_with: harness, dependencies: [parts[name], cmocka])
endforeach
