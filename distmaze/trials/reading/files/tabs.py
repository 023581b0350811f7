"""Which tabs of a workbook hold trials, and what their merged cells mean."""

from pathlib import Path

from distmaze.errors import DistmazeError, suggest
from distmaze.storage.text_tables import TITLE_ROWS
from distmaze.trials.places import quoted
from distmaze.trials.reading.files.headers import Parts, bare_key, cell_at, find_header
from distmaze.trials.reading.files.workbook import Tab, put_cell


def named_tabs(path: Path, tabs: list[Tab], names: list[str]) -> list[Tab]:
    """The tabs that the config's `sheets` names, in any letter case."""
    known = [tab.name.lower() for tab in tabs]
    for name in names:
        if name.lower() not in known:
            raise DistmazeError(f"{path}: has no sheet '{name}' with anything in it; {suggest(name, known)}")
    wanted = {name.lower() for name in names}
    return [tab for tab in tabs if tab.name.lower() in wanted]


def tabs_of_trials(path: Path, tabs: list[Tab], required: list[str]) -> list[Tab]:
    """The visible tabs with a full header and rows under it. One that may or may not hold trials is refused."""
    choice_key, *reward_keys = required
    visible = [tab for tab in tabs if not tab.hidden]
    headers: dict[str, set[str]] = {}  # by the tab's name
    headers_of_trials = []
    for tab in visible:
        parts = find_header(tab.rows, required)
        if not parts or not parts.body:
            continue
        keys = {bare_key(title) for title in parts.header} - {""}
        if keys.intersection(reward_keys):
            headers[tab.name] = keys
            # A tab that names each choice once, under a header of its own, may be the lists for a drop-down menu.
            if _repeats_a_choice(parts, choice_key):
                headers_of_trials.append(keys)
    if not headers:  # they have no header, or the same fault in it
        return visible
    headers_of_trials = headers_of_trials or list(headers.values())

    chosen = [tab for tab in tabs if headers.get(tab.name) in headers_of_trials]
    for tab in tabs:
        if tab not in chosen and (tab.name in headers or _nearly_has(tab, headers_of_trials[-1], choice_key)):
            problem = "is hidden, but holds trials" if tab.hidden else "has no header like that of the other sheets"
            names = quoted([one.name for one in chosen])
            raise DistmazeError(f"{path / tab.name}: {problem}; fix that, or leave it out with sheets = {names}")
    return chosen


def _repeats_a_choice(parts: Parts, choice_key: str) -> bool:
    place = [bare_key(title) for title in parts.header].index(choice_key)
    choices = [choice for _, cells in parts.body if (choice := cell_at(cells, place))]
    return len(set(choices)) < len(choices)


def _nearly_has(tab: Tab, header: set[str], choice_key: str) -> bool:
    """Whether the tab has rows under this header, or under a misspelling of it."""
    all_but_last = tab.rows[:-1]
    for _, cells in all_but_last[:TITLE_ROWS]:
        keys = {bare_key(cell) for cell in cells if cell}
        shared = header & keys
        one_is_misspelt = bool(shared) and len(keys) >= len(header) and len(header - keys) <= 1
        has_most = choice_key in keys and len(shared) > len(header) / 2
        if one_is_misspelt or has_most:
            return True
    return False


def fill_merged_cells(tab: Tab, required: list[str]) -> None:
    """Copy a merged cell into each of its rows. A choice or a reward is one event, and is not repeated."""
    parts = find_header(tab.rows, required) or Parts(above=[], header=[], body=tab.rows)
    event_columns = {column for column, title in enumerate(parts.header) if bare_key(title) in required}
    cells_by_line = dict(parts.body)
    for column, lines in tab.merges:
        top_row = cells_by_line.get(lines[0], [])
        if column in event_columns or column >= len(top_row):
            continue
        for line in lines:
            if line in cells_by_line:
                put_cell(cells_by_line[line], column, top_row[column])
