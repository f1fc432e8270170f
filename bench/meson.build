executable(
  'bench-load',
  'load.c',
  dependencies: postern,
  build_by_default: not fuzzing,
)
