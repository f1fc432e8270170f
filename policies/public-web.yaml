# Every public host, on ports 80 and 443.
#
# A hostile guest can send anything anywhere, fetch any program, and attack public sites from your
# address. It cannot reach private addresses, cloud metadata or the host, and every contact is
# recorded.
version: 1
network:
  egress:
    allow:
      - "*"
