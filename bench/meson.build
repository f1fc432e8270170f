foreach name : ['decide', 'load']
  executable('bench-' + name, name + '.c', dependencies: postern, build_by_default: not fuzzing)
endforeach
