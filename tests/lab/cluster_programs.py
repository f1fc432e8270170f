"""The programs of the lab's cluster. `python -m lab.cluster_programs` downloads them."""

import shutil
import sys

from lab.clients import MANAGERS, conda_install, unpack_debian_packages
from lab.paths import BUILD

DIRECTORY = BUILD / "lab" / "cluster"
KUBERNETES = DIRECTORY / "conda" / "bin"
CONTAINERS = MANAGERS / "docker" / "usr"
COMPOSE = BUILD / "lab" / "docker" / "compose" / "bin" / "docker-compose"
RUNSC = BUILD / "lab" / "docker" / "gvisor" / "usr" / "bin" / "runsc"
FROM_CONDA_FORGE = [
    *(f"kubernetes-{part}=1.34" for part in ("server", "node", "client")),
    *("kubernetes-helm", "etcd", "coredns"),
]


def main() -> None:
    if not shutil.which("micromamba"):
        sys.exit("lab: Kubernetes comes from conda-forge, so install micromamba first")
    MANAGERS.mkdir(parents=True, exist_ok=True)
    unpack_debian_packages(CONTAINERS.parent, ["docker.io", "containerd", "runc"])
    RUNSC.parents[3].mkdir(exist_ok=True)
    unpack_debian_packages(RUNSC.parents[2], ["runsc"])
    if not COMPOSE.exists():
        conda_install(COMPOSE.parents[1], ["docker-compose"])
    if not KUBERNETES.exists():
        conda_install(KUBERNETES.parent, FROM_CONDA_FORGE)
    if not KUBERNETES.exists():
        sys.exit("lab: cannot download Kubernetes")


if __name__ == "__main__":
    main()
