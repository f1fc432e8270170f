lib_sources += files(
  'advisory.c',
  'checksum.c',
  'client/client.c',
  'client/lockfile.c',
  'client/pin_list.c',
  'ecosystem.c',
  'layout.c',
  'license/license.c',
  'license/names.c',
  'license/spdx_ids.c',
  'purl.c',
  'range.c',
  'registry.c',
  'selector.c',
  'stanza.c',
  'version/semver.c',
  'version/tag.c',
)

# The folders of the ecosystems in ecosystem_list.h, here and in pkgcache/.
ecosystems = ['apt', 'pypi', 'npm', 'cargo', 'go', 'conda', 'maven', 'oci', 'rubygems', 'huggingface', 'nuget']
foreach ecosystem : ecosystems
  subdir('ecosystems' / ecosystem)
endforeach
