pkgcache_sources += files('cargo.c', 'crate.c')
