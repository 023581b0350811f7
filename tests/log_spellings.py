"""A generated log, and the many ways in which a lab might save it."""

import csv
import io
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from itertools import pairwise
from pathlib import Path

import xlsxwriter


def make_trials(random):
    """Rows of two_step, in their true order, with `session_index` counting each animal's sessions from 0."""
    sizes = random.choice([[0, 1], [0, 0.5, 2], [0, 1000], [-1, 1.25], [0, 1250.5]])
    return [
        {
            "animal": animal,
            "session_index": session_index,
            "trial": trial,
            "choice": random.choice(["left", "right"]),
            "outcome": random.choice(["left", "right"]),
            "reward": sizes[-1] if trial == 1 else random.choice(sizes),
        }
        for animal in random.sample(["R1", "R2", "R10", "Émile", "C3.1"], random.randint(1, 3))
        for session_index in range(random.choice([2, 3, 11]))
        for trial in range(1, random.randint(7, 12))
    ]


@dataclass
class Spelling:
    rows: list
    config: dict = field(default_factory=dict)
    settles: dict = field(default_factory=dict)  # the config lines that leave only one reading, by their text


def _session_names(random):
    """A function from a session's number to its name, and the `session_order` that such names may need."""
    start = datetime(2023, 1, 1, 9, 5) + timedelta(days=random.randrange(730))
    gap = timedelta(days=random.choice([1, 7, 31]))

    def dates(layout):
        return lambda number: (start + number * gap).strftime(layout)

    def with_offset(number):
        moment = (start + timedelta(hours=3 * number)).replace(tzinfo=timezone(timedelta()))
        return moment.astimezone(timezone(timedelta(hours=[9, -8, 1][number % 3]))).isoformat()

    return random.choice(
        [
            (lambda number: str(number + 1), None),
            (lambda number: f"Day {number + 1}" + ("_redo" if number == 1 else ""), "by number"),
            (lambda number: f"{number - 3}", None),
            (lambda number: f"{45352 + 0.375 * number}", None),
            (with_offset, None),
            (lambda number: (start + timedelta(hours=5 * number)).strftime("%b %d, %Y %I:%M %p"), None),
            (dates("%Y%m%d"), None),
            (dates("%Y-%m-%d"), None),
            (dates("%A %d %B %Y"), None),
            (dates("%d/%m/%Y"), "day first"),
            (dates("%d.%m.%y"), "day first"),
            (dates("%d-%b-%y"), "day first"),
            (dates("%d%m%Y"), "day first"),
            (dates("%m/%d/%Y %H:%M"), "month first"),
            (dates("%m%d%y"), "month first"),
            (dates("%y-%m-%d"), "year first"),
        ]
    )


def spell(trials, random):
    """The trials with other names, codes, columns and order of rows."""
    name_of, order = _session_names(random)
    rows = [row | {"session": name_of(row["session_index"])} for row in trials]
    spelling = Spelling(rows, {"columns": {}, "codes": {}})
    if order:
        spelling.settles[f'session_order = "{order}"'] = {"session_order": order}
    rearrange = random.choice([list, list, reversed, lambda rows: random.sample(rows, len(rows)), _sorted_as_text])
    rows[:] = rearrange(rows)

    titles = {
        name: random.choice([name, name.upper()]) for name in trials[0] | {"session": 0} if name != "session_index"
    }
    if len({row["animal"] for row in rows}) > 1 and random.random() < 0.3:
        titles["animal"] = random.choice(["ID", "Who", "Subject"])
        spelling.settles[f'animal = "{titles["animal"]}"'] = {"columns": {"animal": titles["animal"]}}
    if random.random() < 0.3:
        titles["trial"] = random.choice(["Trial #", "n", "Nr."])
        spelling.settles[f'trial = "{titles["trial"]}"'] = {"columns": {"trial": titles["trial"]}}
    if random.random() < 0.3:
        spelling.config["codes"]["choice"] = {random.choice(["1", "1.0"]): "left", "2": "right"}
        codes = random.choice([{"left": "1", "right": "2"}, {"left": "1.0", "right": "2.0"}])
        rows[:] = [row | {"choice": codes[row["choice"]]} for row in rows]
    extras = {"Chamber": "Box 3", "Path": "C:\\data", "Target": "CA1", "latency (s, max 10)": "1,5", "µl": 'a "b"\nc'}
    extras = dict(random.sample(sorted(extras.items()), random.randint(0, 3)))
    order_of_columns = random.sample(list(titles), len(titles))
    rows[:] = [{titles[name]: row[name] for name in order_of_columns} | extras for row in rows]
    if rearrange is list and random.random() < 0.5:
        _name_once(rows, [titles["animal"], titles["session"]])
    return spelling


def _sorted_as_text(rows):
    return sorted(rows, key=lambda row: (row["animal"], row["session"]))


def _name_once(rows, titles):
    for above, row in reversed(list(pairwise(rows))):
        for title in titles:
            if row[title] != above[title]:
                break
            row[title] = ""


def save(spelling, random):
    """Write it as a text file or a workbook, perhaps with a title, a second header and totals."""
    header = list(spelling.rows[0])
    table = [list(row.values()) for row in spelling.rows]
    reward = [title.lower() for title in header].index("reward")
    if random.random() < 0.3:
        table.insert(random.randrange(len(table)), header)
    if random.random() < 0.3:
        totals = {"reward": sum(row[header[reward]] for row in spelling.rows), "session": "Total"}
        table += [[], [totals.get(title.lower(), "") for title in header]]
    title_rows = random.choice([[], [["Choice data, cohort 2"], []]])
    table = [*title_rows, header, *table]
    if random.random() < 0.25:
        with xlsxwriter.Workbook("log.xlsx", {"in_memory": True}) as book:
            book.add_worksheet("about").write(0, 0, "notes")
            sheet = book.add_worksheet()
            for number, row in enumerate(table):
                sheet.write_row(number + 1, 1, row)
        return "log.xlsx"

    mark, grouping = random.choice(".,"), random.choice(["", ","])
    spelling.settles[f'decimal = "{mark}"'] = {"decimal": mark}
    marks = str.maketrans(".,", ".," if mark == "." else ",.")
    for row in table:
        if len(row) > reward and not isinstance(row[reward], str):
            row[reward] = format(row[reward], grouping).translate(marks)
    text = io.StringIO()
    delimiter = random.choice(",;\t|" if mark == "." else ";\t")
    quoting = random.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=random.choice(["\n", "\r\n"])).writerows(
        table
    )
    Path("log.csv").write_bytes(text.getvalue().encode(random.choice(["utf-8", "utf-8-sig", "cp1252", "utf-16"])))
    return "log.csv"
