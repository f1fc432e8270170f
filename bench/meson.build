foreach name : ['decide', 'load', 'records']
  executable('bench-' + name, name + '.c', dependencies: postern, build_by_default: not fuzzing)
endforeach
