# Each target is NAME.c here, with its seeds in seeds.py, and the key of `parts` that it links.
fuzz_targets = {
  'agent': 'postern-keeper',
  'apt': 'postern-pkgcache',
  'authority': 'lib',
  'dhcp': 'postern-dnsd',
  'dns_answer': 'postern-dnsd',
  'dns_query': 'lib',
  'http': 'lib',
  'packet': 'postern-dnsd',
  'policy': 'lib',
  'record': 'lib',
  'socks': 'lib',
  'tls_hello': 'lib',
}

foreach name, part : fuzz_targets
  executable('fuzz-' + name, name + '.c', dependencies: parts[part], link_args: '-fsanitize=fuzzer')
endforeach
