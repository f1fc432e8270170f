# GitLab.com over HTTPS: git, the API, archives and raw files.
#
# A hostile guest can bring its own account, and so push your data to its own project or snippet.
# It can fetch any program that anyone has put there.
version: 1
network:
  egress:
    allow:
      - gitlab.com:443
