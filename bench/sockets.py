"""The kernel memory of stalled downloads, and the cost of limiting it for a single download.

The peer is release 0.1.0, which has no such limit.
"""

from functools import partial

from bench import load
from bench.load import TRANSFER_SIZE, work
from bench.measure import Contender, seconds, spread
from lab.gateway import Gateway
from lab.paths import FIRST_RELEASE
from lab.servers import ScriptedServer
from lab.stalled_downloads import ORIGIN, send_bulk_data, socket_memory, stalled_downloads

PORT, STALLED, TURNS = 8443, 100, 10
MIB = 1 << 20


def run(gateway: Gateway, rounds: int) -> None:
    with (
        Gateway(gateway.world, FIRST_RELEASE) as earlier,
        load.origin(gateway.world, PORT, TRANSFER_SIZE),
    ):
        gateways = [gateway, earlier.start()]
        boxes = [each.attach(allow=load.RULES) for each in gateways]
        contenders = [
            Contender.postern(each, box, box.resolve("raw.test"))
            for each, box in zip(gateways, boxes, strict=True)
        ]
        download = work("fetch", PORT, TRANSFER_SIZE)

        def speeds() -> list[float]:
            spent = [0.0, 0.0]
            for turn in range(2 * TURNS):
                which = (turn + turn // 2) % 2  # alternate which gateway goes first
                spent[which] += seconds(partial(download, contenders[which], 1))
            return [TURNS * TRANSFER_SIZE / 1e9 / each for each in spent]

        ours, theirs = zip(*[speeds() for _ in range(1 + rounds)][1:], strict=True)
        ratios = tuple(our / their for our, their in zip(ours, theirs, strict=True))
        print(f"{'':44}{'Postern':22}{'0.1.0':22}Ratio")
        print(
            f"{'GB a second, one download':44}{spread(ours):22}{spread(theirs):22}{spread(ratios)}"
        )

    for read_first in (0, 20 * MIB):
        held = []
        for programs in (gateway.programs, FIRST_RELEASE):
            with (
                Gateway(gateway.world, programs) as each,
                ScriptedServer(gateway.world, ORIGIN, PORT, send_bulk_data),
            ):
                box = each.start().attach(allow=load.RULES)
                with stalled_downloads(box, PORT, STALLED, read_first):
                    held.append(socket_memory(each) / MIB)
        title = f"MiB for {STALLED} that stall after {read_first // MIB} MiB"
        print(f"{title:44}{held[0]:<22.1f}{held[1]:<22.1f}{held[0] / held[1]:.2f}", flush=True)
    print()
