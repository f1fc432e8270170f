# No network at all.
#
# A hostile guest can reach nothing, and no name that it asks for is looked up.
version: 1
network:
  egress:
    allow: []
