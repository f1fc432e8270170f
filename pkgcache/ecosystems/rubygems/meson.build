pkgcache_sources += files('compact_index.c', 'gem_file.c', 'gemspec.c', 'rubygems.c')
