# Linked into the supervisor alone.
netsetup = files(
  'in_place/attachment.c',
  'in_place/rules.c',
  'yard/namespace.c',
  'kernel/netlink.c',
  'kernel/nft.c',
  'kernel/nft_rule.c',
  'yard/resolv_conf.c',
  'kernel/rtnl.c',
  'yard/ruleset.c',
  'yard/tap.c',
  'yard/port_setup.c',
  'yard/yard.c',
)
