"""The live view of a run: its lanes at the bottom of the terminal, with notable rows scrolling above."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import TextIO

from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from crwctl.display.run_fields import format_node_activity, format_node_counts, format_row
from crwctl.display.text import (
    STATE_COLORS,
    format_count,
    format_duration,
    format_time,
    join_nonempty,
    strip_control_characters,
    to_single_line,
)
from crwd.protocol.responses import NodeView, Row, RunView

FRAMES_PER_SECOND = 8
MAX_VISIBLE_LANES = 16
MIN_WIDTH_FOR_TITLES = 60
# The panel's header and footer, and space for a few journal rows above it.
_RESERVED_LINES = 8
_ICONS = {
    "landed": "✓",
    "escalated": "✗",
    "held": "!",
    "cancelled": "-",
    "blocked": "-",
    "reverted": "-",
    "pending": "·",
}
_ASCII_ICONS = _ICONS | {"landed": "+", "escalated": "x", "pending": "."}
_PRIORITY_BY_STATE = {"held": 0, "running": 1, "escalated": 2, "landed": 3}


@contextlib.contextmanager
def open_live_view(view: RunView, stream: TextIO) -> Iterator[Callable[[list[Row], RunView], None]]:
    """Display the run on `stream`, and yield a callback that takes its new rows and latest view."""
    # Everything is printed as Text, which rich never parses as markup.
    console = Console(file=stream, markup=False, emoji=False, highlight=False)
    panel = LanePanel(view, ascii_only=console.options.ascii_only)

    def handle_update(rows: list[Row], view: RunView) -> None:
        panel.set_view(view)
        if visible_rows := [strip_control_characters(row) for row in rows if _should_print_row(row)]:
            console.print(_render_rows(visible_rows))
        # Throttle polling, so that rows that arrive within one frame are fetched in one batch.
        time.sleep(1 / FRAMES_PER_SECOND)

    with Live(panel, console=console, refresh_per_second=FRAMES_PER_SECOND, transient=True):
        yield handle_update


class LanePanel:
    def __init__(self, view: RunView, *, ascii_only: bool = False) -> None:
        self._icons = _ASCII_ICONS if ascii_only else _ICONS
        self._spinner = Spinner("line" if ascii_only else "dots", style=STATE_COLORS["running"])
        self.set_view(view)

    def set_view(self, view: RunView) -> None:
        nodes = view["nodes"]
        ranked_ids = sorted(nodes, key=lambda node_id: _get_sort_key(nodes[node_id]))[:MAX_VISIBLE_LANES]
        # A single assignment, since another thread renders.
        self._snapshot = view, format_node_counts(view), ranked_ids

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        view, node_counts, ranked_ids = self._snapshot
        visible_ids = set(ranked_ids[: max(1, options.size.height - _RESERVED_LINES)])
        lanes = {node_id: node for node_id, node in view["nodes"].items() if node_id in visible_ids}
        hidden_count = len(view["nodes"]) - len(lanes)
        arrow = " -> " if options.ascii_only else " → "
        yield Text()
        yield _render_line(
            (join_nonempty(view["plan"], view["target"], separator=arrow), "bold"),
            (view["doing"] or view["state"], STATE_COLORS.get(view["state"], "")),
            (format_duration(time.time() - view["started_at"]), "dim"),
            (format_count(view["tokens"], "token"), "dim"),
        )
        yield self._render_lanes(strip_control_characters(lanes), options.max_width)
        if hidden_count:
            yield _render_line((f"and {hidden_count:,} more", "dim"))
        yield _render_line((node_counts, ""), ("Ctrl-C detaches", "dim"))

    def _render_lanes(self, lanes: dict[str, NodeView], width: int) -> Table:
        show_titles = width >= MIN_WIDTH_FOR_TITLES
        grid = Table.grid(padding=(0, 1), expand=show_titles)
        grid.add_column(width=1)
        grid.add_column(no_wrap=True, max_width=width // 3)
        # A fixed width keeps the titles from shifting when a step changes.
        grid.add_column(no_wrap=True, width=min(24, width // 3))
        grid.add_column(no_wrap=True, width=6, justify="right")
        if show_titles:
            grid.add_column(no_wrap=True, ratio=1)
        for node_id, node in lanes.items():
            state, since = node["state"], node["since"]
            color = STATE_COLORS.get(state, "dim")
            is_active = state in ("running", "held")
            title = Text(f" {to_single_line(node['title'])}", "" if is_active else "dim")
            grid.add_row(
                self._spinner if state == "running" else Text(self._icons.get(state, " "), color),
                Text(to_single_line(node_id), "bold" if is_active else ""),
                Text(to_single_line(format_node_activity(node) or state), color),
                Text(format_duration(time.time() - since) if since and is_active else "", "dim"),
                *([title] if show_titles else []),
            )
        return grid


def _should_print_row(row: Row) -> bool:
    """Select the notable rows, except the start of a step, which its lane already shows."""
    return row["notable"] and (row["op"] == "run" or row["status"] not in ("started", "granted"))


def _get_sort_key(node: NodeView) -> tuple[int, float]:
    """Order nodes by the priority of their state, and then with the most recent first."""
    return _PRIORITY_BY_STATE.get(node["state"], len(_PRIORITY_BY_STATE)), -(node["since"] or 0)


def _render_line(*segments: tuple[str, str]) -> Text:
    separator = Text("  ", no_wrap=True, overflow="ellipsis")
    return separator.join(
        Text(to_single_line(strip_control_characters(text)), style) for text, style in segments if text
    )


def _render_rows(rows: list[Row]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for row in rows:
        text = Text(format_row(row), STATE_COLORS.get(row["status"], ""))
        text.stylize("bold", end=len(row["node"] or ""))
        grid.add_row(format_time(row["at"]), text)
    return grid
