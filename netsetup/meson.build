# Linked into the supervisor alone.
netsetup = files(
  'netlink.c',
  'nft.c',
  'resolv_conf.c',
  'rtnl.c',
  'ruleset.c',
  'wiring.c',
  'yard.c',
)
