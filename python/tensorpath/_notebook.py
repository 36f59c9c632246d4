"""A report as a notebook's cell: the terminal's words and emphasis, in the notebook's colours."""

import html
import re
from collections.abc import Sequence

# The report escapes control characters in names, so any such sequence in it is its own.
_STYLED = re.compile(r"\x1b\[([\d;]+)m(.*?)\x1b\[0m", re.DOTALL)
_BOLD = "1"
_BLOCK = "margin:0 0 .5em;padding:.4em .8em;line-height:1.35;background:none;border-left:3px solid"


def as_html(report: str, warnings: Sequence[str], failed_gates: Sequence[str]) -> str:
    def style(match: re.Match[str]) -> str:
        if match[1] == _BOLD:
            return f"<b>{match[2]}</b>"
        return f'<span style="color:#1a8fa8">{match[2]}</span>'

    # Only <pre> keeps a notebook from reading $...$ in a name as mathematics.
    def block(colour: str, wrapping: str, content: str) -> str:
        rules = f"{_BLOCK} {colour};white-space:{wrapping};overflow-x:auto"
        return f'<pre style="{rules}">{content}</pre>'

    alerts = [("#d33", "gate failed", failed_gates), ("#d90", "warning", warnings)]
    blocks = [
        block(colour, "pre-wrap", html.escape("\n".join(f"{label}: {line}" for line in lines)))
        for colour, label, lines in alerts
        if lines
    ]
    blocks.append(block("#8886", "pre", _STYLED.sub(style, html.escape(report.rstrip("\n")))))
    return "".join(blocks)
