"""The networks' times as an SVG bar chart, normc beside torch.compile."""

from html import escape

from .harness import Report, Result
from .networks import TITLE

WIDTH, LABELS, RIGHT_MARGIN, TOP, ROW, BAR = 760, 210, 170, 68, 52, 17
# Each has a contrast of more than 3 to 1 against both a white and a near-black page.
TEXT, PEER, OURS = "#737c87", "#848d97", "#2f7de1"


def _text(x: float, y: float, text: str, fill: str = TEXT, **style: object) -> str:
    attributes = "".join(f' {name.replace("_", "-")}="{value}"' for name, value in style.items())
    return f'<text x="{x:.1f}" y="{y}" fill="{fill}"{attributes}>{escape(text)}</text>'


def _bar(x: float, y: float, length: float, fill: str, height: int = BAR) -> str:
    return f'<rect x="{x}" y="{y}" width="{length:.1f}" height="{height}" rx="2" fill="{fill}"/>'


def _legend() -> list[str]:
    return [
        _bar(LABELS, 38, 12, PEER, 12),
        _text(LABELS + 18, 49, "torch.compile, channels-last"),
        _bar(LABELS + 230, 38, 12, OURS, 12),
        _text(LABELS + 248, 49, "normc"),
    ]


def _network(row: Result, top: int, pixels_per_ms: float) -> list[str]:
    peer, ours = row["compile_ms"] * pixels_per_ms, row["ms"] * pixels_per_ms
    below = top + BAR + 2
    verdict = f"{row['ms']:.2f} ms, {row['speedup']:.2f}× as fast"
    return [
        _text(LABELS - 12, top + 14, row["label"], text_anchor="end", font_weight=600),
        _text(LABELS - 12, below + 12, row["shape"], text_anchor="end", font_size=12),
        _bar(LABELS, top, peer, PEER),
        _text(LABELS + peer + 6, top + 13, f"{row['compile_ms']:.2f} ms"),
        _bar(LABELS, below, ours, OURS),
        _text(LABELS + ours + 6, below + 13, verdict, OURS, font_weight=600),
    ]


def draw(report: Report) -> str:
    rows = [row for row in report["rows"] if row["table"] == TITLE and "speedup" in row]
    rows = [row for row in rows if "failed" not in row]
    if not rows:
        raise ValueError("no network was timed beside torch.compile")
    devices = ", ".join(sorted({row["device"] for row in rows}))
    title = f"One inference in f16 on {devices}, PyTorch {report['torch'].partition('+')[0]}"
    if report["quick"]:
        title += ", shrunken shapes"
    longest = max(max(row["ms"], row["compile_ms"]) for row in rows)
    height = TOP + ROW * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" role="img" font-size="13" '
        'font-family="system-ui, Helvetica, Arial, sans-serif">',
        f"<title>{escape(title)}</title>",
        _text(WIDTH / 2, 22, title, text_anchor="middle", font_size=15, font_weight=600),
        *_legend(),
    ]
    for index, row in enumerate(rows):
        parts += _network(row, TOP + ROW * index, (WIDTH - LABELS - RIGHT_MARGIN) / longest)
    return "\n".join([*parts, "</svg>\n"])
