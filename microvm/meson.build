programs += {
  'postern-image': {
    'main': files('image/main.c'),
    'sources': files('cpio.c', 'image/build.c', 'image/kernel.c', 'image/sources.c'),
    'dependencies': [dependency('libarchive')],
  },
  'postern-keeper': {
    'main': files('keeper/main.c'),
    'sources': files(
      'agent/frame.c',
      'cpio.c',
      'keeper/dialogue.c',
      'keeper/furnish.c',
      'keeper/guest.c',
      'keeper/outfit.c',
      'keeper/probe.c',
      'keeper/qemu.c',
      'keeper/session.c',
    ),
  },
}

# It runs before the guest has any library, so it is static, with its own copy of what it needs.
agent_sources = files(
  '../lib/base/buffer.c',
  '../lib/base/error.c',
  '../lib/base/file.c',
  '../lib/base/log.c',
  '../lib/base/slice.c',
  '../lib/base/text.c',
  'agent/boot.c',
  'agent/command.c',
  'agent/frame.c',
  'agent/main.c',
  'agent/network.c',
  'agent/spawn.c',
)
