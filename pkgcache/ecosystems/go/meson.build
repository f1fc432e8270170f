pkgcache_sources += files('age.c', 'database.c', 'go.c', 'hash.c', 'license.c', 'module.c')
pkgcache_dependencies += dependency('libzip')
