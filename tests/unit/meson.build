# One executable for each key of `parts`. To add tests, add their file here: see unit.h.
unit_tests = {
  'lib': files(
    'lib/net/name_test.c',
  ),
}

cmocka = dependency('cmocka')
harness = static_library('unit', 'unit.c', dependencies: [postern, cmocka])
foreach name, sources : unit_tests
  executable('unit-' + name, sources, link_with: harness, dependencies: [parts[name], cmocka])
endforeach
