"""Draws the ratio of Postern's CPU time to each peer's, as SVG."""

from html import escape

from bench.measure import Ratio

ROW, TOP, LABELS, UNIT, MOST = 22, 44, 380, 220, 1.75
STYLE = """
text { font: 13px sans-serif; fill: #1f2328 } line { stroke: #59636e }
.ahead { fill: #1a7f37 } .behind { fill: #bf8700 } .floor { fill: #8c959f }
"""


def draw_row(number: int, ratio: Ratio) -> str:
    top, width = TOP + number * ROW, UNIT * min(ratio.value, MOST)
    kind = "floor" if ratio.peer == "Floor" else "ahead" if ratio.value <= 1 else "behind"
    label = (
        f"{ratio.title.partition(' per ')[2]}, against {ratio.peer.replace('Floor', 'the floor')}"
    )
    return (
        f'<text x="{LABELS - 8}" y="{top + 13}" text-anchor="end">{escape(label)}</text>'
        f'<rect class="{kind}" x="{LABELS}" y="{top}" width="{width:.0f}" height="16"/>'
        f'<text x="{LABELS + width + 6:.0f}" y="{top + 13}">{ratio.value:.2f}</text>'
    )


def draw(ratios: list[Ratio]) -> str:
    width, height, level = LABELS + UNIT * MOST + 48, TOP + ROW * len(ratios) + 8, LABELS + UNIT
    title = "Postern's CPU time over the peer's: less is better"
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}">',
            f"<title>{title}</title><style>{STYLE}</style>",
            '<rect width="100%" height="100%" fill="white"/>',
            f'<text x="{level}" y="22" text-anchor="middle">{title}</text>',
            f'<line x1="{level}" x2="{level}" y1="{TOP - 10}" y2="{height}" opacity="0.5"/>',
            *(draw_row(number, ratio) for number, ratio in enumerate(ratios)),
            "</svg>\n",
        ]
    )
