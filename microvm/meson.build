programs += {
  'postern-image': {
    'main': files('image/main.c'),
    'sources': files('cpio.c', 'image/build.c', 'image/kernel.c', 'image/sources.c'),
    'dependencies': [dependency('libarchive')],
  },
}
