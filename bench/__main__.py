"""Measures Postern beside its peers, and prints medians and their ratio."""

import argparse

from bench import audit, control, inspection, launcher, packages, traffic
from lab.gateway import Gateway
from lab.paths import BUILD
from lab.world import World

PARTS = {
    "traffic": traffic.run,
    "inspection": inspection.run,
    "packages": packages.run,
    "launcher": launcher.run,
    "control": control.run,
    "audit": audit.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, choices=range(1, 51), metavar="N")
    parser.add_argument("--only", choices=PARTS)
    arguments = parser.parse_args()
    world = World()
    for name in [arguments.only] if arguments.only else PARTS:
        with Gateway(world, BUILD / "release") as gateway:
            PARTS[name](gateway.start(), arguments.rounds)


if __name__ == "__main__":
    main()
