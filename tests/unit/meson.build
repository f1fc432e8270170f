# The tests mirror the source. Each folder lists its files in `unit_tests`, under the key of `parts`
# that they link, and each key becomes one executable. unit.h says how to write a test.
unit_tests = {}
subdir('auditd')
subdir('control')
subdir('lib')
subdir('microvm')
subdir('pkgcache')
subdir('proxyd')
subdir('supervisor')

cmocka = dependency('cmocka')
harness = static_library('unit', 'unit.c', dependencies: [postern, cmocka])
foreach name, sources : unit_tests
  executable('unit-' + name, sources, link_with: harness, dependencies: [parts[name], cmocka])
endforeach
