pkgcache_sources += files('image.c', 'manifest.c', 'oci.c', 'tags.c')
