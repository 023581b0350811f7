"""Printing. Results go to `output`, which is stdout; progress and errors go to `status`, which is stderr."""

from collections.abc import Mapping

from rich import box
from rich.console import Console
from rich.table import Table

_MOST_ROWS = 40
_WIDEST_TABLE = 500  # characters


def _console(stderr: bool) -> Console:
    """Users' names are printed as they are, and never read as markup."""
    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=stderr)


output = _console(stderr=False)
status = _console(stderr=True)


def print_values(values: Mapping[str, str]) -> None:
    """A line for each value, after its label."""
    for label, value in values.items():
        output.print(f"{label:<30}{value}")


def print_tables(tables: Mapping[str, list[dict[str, str]]]) -> None:
    """Each table under its title. A row is a dict of text by heading."""
    for title, rows in tables.items():
        headings = list(rows[0])
        table = Table(
            *headings, title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 1, 0, 0)
        )
        for row in rows[:_MOST_ROWS]:
            table.add_row(*row.values())
        # In a narrow terminal, rich would otherwise cut the numbers short.
        full_width = output.measure(table, options=output.options.update_width(_WIDEST_TABLE)).maximum
        output.width = max(output.width, full_width)
        output.print(table)
        if len(rows) > _MOST_ROWS:
            output.print(f"... and {len(rows) - _MOST_ROWS} more rows, which are in the folder's CSV files")
