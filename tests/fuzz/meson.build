# Each target is NAME.c here, with its seeds in seeds/NAME.py, and the key of `parts` that it links.
fuzz_targets = {
  'authority': 'lib',
}

foreach name, part : fuzz_targets
  executable('fuzz-' + name, name + '.c', dependencies: parts[part], link_args: '-fsanitize=fuzzer')
endforeach
