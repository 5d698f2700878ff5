"""Draws a screen from `tmux capture-pane -e` as an SVG. It reads standard input, and writes standard output."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from html import escape

CELL_WIDTH, LINE_HEIGHT, MARGIN = 8.4, 22, 18
BACKGROUND, FOREGROUND = "#14181f", "#d5dae2"
COLOURS = {31: "#f2777a", 32: "#8fd18a", 33: "#f0c674", 36: "#5cc8d7", 39: FOREGROUND}
# Fonts leave gaps between these, so they are drawn as boxes of this opacity.
BLOCKS = {"█": 1.0, "░": 0.25}


@dataclass(frozen=True)
class Style:
    colour: str = FOREGROUND
    bold: bool = False

    def after(self, code: int) -> "Style":
        if code == 0:
            return Style()
        if code in (1, 22):
            return replace(self, bold=code == 1)
        if code in COLOURS:
            return replace(self, colour=COLOURS[code])
        if code == 49:  # The default background, which is the only one.
            return self
        sys.exit(f"the screen uses the style {code}, which this script cannot draw")


def runs(screen: str) -> Iterator[tuple[int, int, str, Style]]:
    """Each stretch of blocks or of words in one style, with its row and column."""
    style = Style()
    for row, line in enumerate(screen.splitlines()):
        column = 0
        for codes, text in re.findall(r"\x1b\[([\d;]*)m|(█+|░+| +|[^\x1b█░ ]+(?: [^\x1b█░ ]+)*)", line):
            if not text:
                for code in codes.split(";"):
                    style = style.after(int(code or 0))
            elif text.strip():
                yield row, column, text, style
            column += len(text)


def shape(row: int, column: int, text: str, style: Style) -> str:
    x, top, width = MARGIN + column * CELL_WIDTH, MARGIN + row * LINE_HEIGHT, len(text) * CELL_WIDTH
    if text[0] in BLOCKS:
        box = f'x="{x:.1f}" y="{top + 4}" width="{width:.1f}" height="14"'
        return f'<rect {box} fill="{style.colour}" opacity="{BLOCKS[text[0]]}"/>'
    weight = ' font-weight="bold"' if style.bold else ""
    return f'<text x="{x:.1f}" y="{top + 16}" textLength="{width:.1f}" fill="{style.colour}"{weight}>{escape(text)}</text>'


def main() -> None:
    found = list(runs(sys.stdin.buffer.read().decode()))
    width = round(2 * MARGIN + max(column + len(text) for _, column, text, _ in found) * CELL_WIDTH)
    height = 2 * MARGIN + (found[-1][0] + 1) * LINE_HEIGHT
    font = 'font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="14"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" viewBox="0 0 {width} {height}" {font}>')
    print("<title>kubectl drainwell status -w during a scale-down</title>")
    print(f'<rect width="{width}" height="{height}" rx="8" fill="{BACKGROUND}"/>')
    for run in found:
        print(shape(*run))
    print("</svg>")


if __name__ == "__main__":
    main()
