"""The animal and the session of a sheet that has no column for them, from the names of its file and folder."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from distmaze.errors import DistmazeError, some_of
from distmaze.trials.places import DATA_FRAME, quoted
from distmaze.trials.reading.config import FILE_NAME_FIELD
from distmaze.trials.reading.files.sheets import Sheet
from distmaze.trials.reading.order.dates import dated
from distmaze.trials.reading.order.sessions import shared_start

_SESSION_WORD = r"(?<![a-z])(?:session|sess|ses|day|run|block|week|test|train|training)[\W_]*"
_STAGE_WORD = r"acq(?:uisition)?|rev(?:ersal)?|hab(?:ituation)?|ext(?:inction)?|probe|log"
_EITHER_WORD = rf"(?:^|(?<![a-z])(?:[sd]|{_STAGE_WORD})[\W_]*)"  # 1, S01 and log1 may be sessions or animals
_SESSION_NUMBER = re.compile(r"(?<![a-z])(?:session|sess|ses|day|week)[\W_]*\d+")
_ANIMAL_WORD = "animal|subject|subj|sub|participant|rat|mouse"
_ANIMAL_NUMBER = re.compile(rf"(?<![a-z])(?:{_ANIMAL_WORD}|r|m)[\W_]*(\d+)")
_WEEKDAY = re.compile(r"(?<![a-z])(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day|(?![a-z]))")
_ANIMAL_CODE = re.compile(r"[a-z]{1,2}[-_]?\d+|\d{3,}")
Names = dict[str, dict[str, str]]  # by source: its animal, session or group
Held = Mapping[str, list[str]]  # by source: the sessions in its column, if it has one


def names_from_files(sheets: Sequence[Sheet], has: Mapping[str, set[str]], held: Held, pattern: str | None) -> Names:
    """What each sheet's columns do not say. `has` gives its columns of names, and `held` the sessions that it holds.

    `pattern` is the config's `file_name`. Failing that an NWB file names itself. A file with no sessions is one, and
    its folder is the animal; a file with sessions is an animal.
    """
    names: Names = {}
    by_folder: list[Sheet] = []
    by_file: list[Sheet] = []
    for sheet in sheets:
        stated = _matched(sheet, pattern) if pattern else {}
        own = {"session": sheet.path.name} | sheet.names | stated
        if "animal" not in own and "animal" not in has[sheet.source]:
            is_session = "session" not in has[sheet.source]
            own["animal"] = sheet.path.resolve().parent.name if is_session else sheet.path.name
            if not sheet.source.startswith(DATA_FRAME) and "session" not in stated:
                (by_folder if is_session else by_file).append(sheet)
        names[sheet.source] = {key: name for key, name in own.items() if key not in has[sheet.source]}

    unnamed = [sheet for sheet in sheets if "animal" not in has[sheet.source]]
    if pattern and (rivals := _rival_animals(unnamed, pattern)):
        doubt = f"file_name splits their names in two ways, so that one animal may be '{rivals[0]}' or '{rivals[1]}'"
        raise _unclear(unnamed, held, doubt)
    for group, fault in ((by_folder, _doubt_as_sessions(by_folder)), (by_file, _doubt_as_animals(by_file, held))):
        if fault:
            raise _unclear(group, held, fault)
    return names


def _matched(sheet: Sheet, pattern: str) -> dict[str, str]:
    if splits := _splits(sheet, pattern):
        return splits[0]
    raise DistmazeError(f"{sheet.source}: its name is not like '{pattern}'; rename it, or change file_name")


def _splits(sheet: Sheet, pattern: str) -> list[dict[str, str]]:
    """The ways in which the pattern matches the end of the path, starting with that whose first fields are shortest."""
    pieces = [piece for piece in re.split(r"(\{\w+\}|\*)", pattern) if piece]
    for path in (sheet.path, Path(sheet.source)):  # without its suffix, and with it
        ending = "/".join(path.resolve().parts[-1 - pattern.count("/") :])
        if splits := list(_matches(pieces, ending)):
            return splits
    return []


def _matches(pieces: list[str], text: str) -> Iterator[dict[str, str]]:
    if not pieces:
        if not text:
            yield {}
        return
    piece, *later = pieces
    field = FILE_NAME_FIELD.fullmatch(piece)
    if field or piece == "*":
        longest = len(text.split("/")[0])
        for length in range(1 if field else 0, longest + 1):
            for others in _matches(later, text[length:]):
                yield {field[1]: text[:length]} | others if field else others
    elif text[: len(piece)].lower() == piece.lower():
        yield from _matches(later, text[len(piece) :])


def _rival_animals(sheets: Sequence[Sheet], pattern: str) -> tuple[str, str] | None:
    """Two names for one file's animal, if another split of the names would deal the files to other animals."""
    if "{animal}" not in pattern or not sheets:
        return None
    first, *later = zip(*(_splits(sheet, pattern) for sheet in sheets), strict=False)
    taken = [split["animal"].lower() for split in first]
    is_one_word = len(set(taken)) == 1 and taken[0].isalpha()  # such as "rat"
    are_plainly_animals = "{session}" in pattern and all(map(_ANIMAL_NUMBER.fullmatch, taken))
    for splits in later:
        other = [split["animal"].lower() for split in splits]
        pairs = set(zip(taken, other, strict=True))
        sessions = {split.get("session", "").lower() for split in splits}
        adds_a_count = all(re.fullmatch(r"[\W_]*[sd]?[\W\d_]*", two.removeprefix(one)) for one, two in pairs)
        if are_plainly_animals and adds_a_count and len(sessions) == 1 and not _names_a_session(*sessions):
            continue  # in R1_01_task and R1_02_task, "task" is no session
        regroups = len(pairs) > min(len(set(taken)), len(set(other)))
        # R1_hab is no other animal than R1, but cohort1_R1 may be another than cohort1.
        adds_a_number = any(re.findall(r"\d+", one) != re.findall(r"\d+", two) for one, two in pairs)
        if regroups and (is_one_word or adds_a_number) and not any(map(_names_a_session, other)):
            return taken[0], other[0]
    return None


def _unclear(sheets: Sequence[Sheet], held: Held, doubt: str) -> DistmazeError:
    remedy = "add an animal column, or rename them as in R1_day1"
    if offers := _offers(sheets, held):
        remedy = f"add an animal column, or write in the config {' or '.join(offers)}"
    return DistmazeError(
        f"{some_of([sheet.source for sheet in sheets], 2)}: these name no animal, and {doubt}; {remedy}"
    )


def _offers(sheets: Sequence[Sheet], held: Held) -> list[str]:
    """The usual patterns that fit these files, with the animals that each gives."""
    session = "*" if all(held[sheet.source] for sheet in sheets) else "{session}"
    shared = shared_start([sheet.path.name for sheet in sheets])
    starts = dict.fromkeys(["", re.sub(r"[^-_ ]*$", "", shared)])  # such as "rat_"
    patterns = [f"{start}{{animal}}{mark}{session}" for start in starts for mark in "_- "]
    patterns += ["{animal}", f"{{animal}}/{session}", *(f"{session}{mark}{{animal}}" for mark in "_- /")]
    patterns.append(f"{{animal}}/{session}/*")
    if len({sheet.path.resolve().parent.parent for sheet in sheets}) > 1:
        patterns.append(f"{{animal}}/*/{session}")

    offers: dict[tuple[str, ...], str] = {}
    for pattern in patterns:
        if not all(_splits(sheet, pattern) for sheet in sheets) or _rival_animals(sheets, pattern):
            continue
        animals, sessions = [], []
        for sheet in sheets:
            names = {"session": sheet.path.name} | _matched(sheet, pattern)
            animals.append(names["animal"])
            sessions += [(names["animal"], one) for one in held[sheet.source] or [names["session"]]]
        is_sensible = all(map(_is_apart_from_sessions, animals, sheets, strict=True))
        numbers = [tuple(_ANIMAL_NUMBER.findall(sheet.path.name.lower())) for sheet in sheets]
        pools_animals = len(set(zip(animals, numbers, strict=True))) > len(set(animals))  # R1's files with R2's
        if is_sensible and not pools_animals and len(set(sessions)) == len(sessions):
            shown = some_of(list(dict.fromkeys(animals)), 3)
            offers.setdefault(tuple(animals), f"file_name = {quoted(pattern)} (animals: {shown})")
    return list(offers.values())


def _is_apart_from_sessions(animal: str, sheet: Sheet) -> bool:
    """Whether this piece of the sheet's path takes in no part of a date, or of a name such as day1."""
    return any(animal.lower() in _without_session(part.lower()) for part in sheet.path.resolve().parts[-3:])


def _doubt_as_sessions(sheets: Sequence[Sheet]) -> str | None:
    """Why these may not be sessions, with each folder an animal."""
    folders: dict[Path, list[str]] = {}
    for sheet in sheets:
        folders.setdefault(sheet.path.resolve().parent, []).append(sheet.path.name.lower())
    names_recur = len({sheet.path.name for sheet in sheets}) < len(sheets)  # as sessions' numbers do, and not animals'
    for folder, files in folders.items():
        is_animal = _ANIMAL_NUMBER.search(folder.name.lower()) or _ANIMAL_CODE.fullmatch(folder.name.lower())
        if not _are_one_series(files, bool(is_animal) or names_recur, folder.name.lower()):
            return "may be of several"
    names = [folder.name.lower() for folder in folders]
    if len(set(names)) < len(names):
        return "their folders share a name"
    if len(names) > 1 and all(_names_a_session(name) or _WEEKDAY.search(name) for name in names):
        return "their folders may be sessions"
    return None


def _are_one_series(names: list[str], in_animal_folder: bool, folder: str) -> bool:
    """Whether the names differ only in one thing, which is a date or a session's number."""
    if len(names) == 1:
        return True
    if len({tuple(_ANIMAL_NUMBER.findall(name)) for name in names}) > 1:
        return False
    dates = [date for name in names if (date := dated(name)) and date.has_year]
    if len(dates) == len(names) and (in_animal_folder or not all(re.fullmatch(r"\d{5,6}", name) for name in names)):
        times = r"(?<![a-z\d])t?\d\d[-_.]?\d\d(?:[-_.]?\d\d)?$"
        return len({re.sub(times, "", date.rest.strip()) for date in dates}) == 1
    pieces = [re.split(r"(\d+)", name) for name in names]
    if len({tuple(one[::2]) for one in pieces}) > 1:
        return False
    varying = [place for place, column in enumerate(zip(*pieces, strict=True)) if len(set(column)) > 1]
    if len(varying) != 1:
        return False
    before = "".join(pieces[0][: varying[0]])
    if re.search(_SESSION_WORD + "$", before) or _ANIMAL_NUMBER.search(before):
        return True
    if re.fullmatch(rf"(?:{_ANIMAL_WORD})[\W_]*\d+", folder):  # rat1 is surely an animal; M1 may be a brain area
        return True
    return in_animal_folder and bool(re.search(_EITHER_WORD + "$", before))


def _without_session(name: str) -> str:
    """The name, less any date or number of a session."""
    date = dated(name)
    is_date = date and date.has_year and not re.fullmatch(r"\d{5,6}", date.date)  # animals have such numbers too
    return _SESSION_NUMBER.sub("", date.rest if date and is_date else name)


def _names_a_session(name: str) -> bool:
    return _without_session(name) != name


def _doubt_as_animals(sheets: Sequence[Sheet], held: Held) -> str | None:
    """Why each of these may not be an animal."""
    names = [sheet.path.name.lower() for sheet in sheets]
    if len(set(names)) < len(names):
        return "some share a name"
    doubt = "may be parts of one animal's log"
    if len(set(map(_without_session, names))) < len(names):
        return doubt
    alike: dict[tuple[str, ...], list[Sheet]] = {}
    for name, sheet in zip(names, sheets, strict=True):
        alike.setdefault(tuple(_ANIMAL_NUMBER.findall(name)), []).append(sheet)
    for number, files in alike.items():
        sessions = [session for sheet in files for session in held[sheet.source]]
        share_no_session = len(files) > 1 and len(set(sessions)) == len(sessions)
        if share_no_session and (number or all(map(str.isdecimal, sessions)) or any(map(_names_a_session, names))):
            return doubt
    return None
