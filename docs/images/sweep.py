"""Draw sweep.svg from the default sweep: `python docs/images/sweep.py`."""

from pathlib import Path

import vfr

CELL_SIZE, LEFT_MARGIN, TOP_MARGIN, PANEL_GAP = 38, 62, 84, 28
MIN_COLOR, MAX_COLOR = (244, 248, 252), (16, 68, 128)


def render_text(x, y, content, attributes=""):
    return f'<text x="{x}" y="{y}"{attributes}>{content}</text>'


def render_heat_map(grid, axis, metric, mean):
    side_length = CELL_SIZE * len(axis)
    yield render_text(side_length // 2, -26, metric, ' font-weight="bold" font-size="14"')
    yield render_text(side_length // 2, -9, f"fires in {mean:.0%} of runs over the grid")
    for point in grid:
        x, y = CELL_SIZE * axis.index(point.p_dissent), CELL_SIZE * axis.index(point.p_abstain)
        rate = round(point.firing_rate[metric].value, 6)
        fill = "".join(
            f"{round(low + (high - low) * rate):02x}" for low, high in zip(MIN_COLOR, MAX_COLOR, strict=True)
        )
        yield f'<rect x="{x}" y="{y}" width="{CELL_SIZE - 2}" height="{CELL_SIZE - 2}" fill="#{fill}"/>'
        text_color = ' fill="#fff"' if rate > 0.6 else ""
        yield render_text(x + CELL_SIZE // 2 - 1, y + CELL_SIZE // 2 + 3, f"{rate * 100:.0f}", text_color)
    yield from (
        render_text(CELL_SIZE * index + CELL_SIZE // 2 - 1, side_length + 14, probability)
        for index, probability in enumerate(axis)
    )
    yield render_text(side_length // 2, side_length + 33, "chance that a definite answer dissents")


def render_svg():
    result = vfr.sweep()
    axis = sorted({point.p_abstain for point in result.grid})
    side_length = CELL_SIZE * len(axis)
    width, height = (
        LEFT_MARGIN + (side_length + PANEL_GAP) * len(result.firing_rate),
        TOP_MARGIN + side_length + 48,
    )
    title = "How often the gate &gt; 0.25 fires, in % of runs: 12 facts, 3 independent checkers"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" role="img"'
        ' font-family="Helvetica, Arial, sans-serif" font-size="12" text-anchor="middle" fill="#111">',
        f"<title>{title}</title>",
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        render_text(width // 2, 26, title, ' font-size="15"'),
        render_text(
            -TOP_MARGIN - side_length // 2, 22, "chance that a checker abstains", ' transform="rotate(-90)"'
        ),
        *(
            render_text(LEFT_MARGIN - 16, TOP_MARGIN + CELL_SIZE * index + CELL_SIZE // 2 + 3, probability)
            for index, probability in enumerate(axis)
        ),
    ]
    for index, (metric, mean) in enumerate(result.firing_rate.items()):
        group_tag = (
            f'<g transform="translate({LEFT_MARGIN + (side_length + PANEL_GAP) * index} {TOP_MARGIN})">'
        )
        parts += [group_tag, *render_heat_map(result.grid, axis, metric, mean.value), "</g>"]
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    Path(__file__).with_suffix(".svg").write_bytes(render_svg().encode())
