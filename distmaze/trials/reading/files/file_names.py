"""The animal and the session of a sheet that has no column for them, from the names of its file and folder."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from distmaze.errors import DistmazeError, some_of
from distmaze.trials.places import DATA_FRAME, quoted
from distmaze.trials.reading.files.name_patterns import Fields, all_matches, first_match
from distmaze.trials.reading.files.sheets import Sheet
from distmaze.trials.reading.order.dates import dated
from distmaze.trials.reading.order.session_names import shared_start

# These are matched with names in lower case.
_ANIMAL_WORD = "animal|subject|subj|sub|participant|rat|mouse"
_STAGE_WORD = r"acq(?:uisition)?|rev(?:ersal)?|hab(?:ituation)?|ext(?:inction)?|probe|log"
_ANIMAL_NUMBER = re.compile(rf"(?<![a-z])(?:{_ANIMAL_WORD}|r|m)[\W_]*(\d+)")
_SURELY_AN_ANIMAL = re.compile(rf"(?:{_ANIMAL_WORD})[\W_]*\d+")  # rat1 is one; M1 may be a brain area
_ANIMAL_CODE = re.compile(r"[a-z]{1,2}[-_]?\d+|\d{3,}")
_SESSION_NUMBER = re.compile(r"(?<![a-z])(?:session|sess|ses|day|week)[\W_]*\d+")
_ENDS_IN_SESSION_WORD = re.compile(r"(?<![a-z])(?:session|sess|ses|day|run|block|week|test|train|training)[\W_]*$")
_ENDS_IN_UNCLEAR_WORD = re.compile(
    rf"(?:^|(?<![a-z])(?:[sd]|{_STAGE_WORD})[\W_]*)$"
)  # 1, S01, log1: sessions or animals
_ENDS_IN_TIME = re.compile(r"(?<![a-z\d])t?\d\d[-_.]?\d\d(?:[-_.]?\d\d)?$")
_WEEKDAY = re.compile(r"(?<![a-z])(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day|(?![a-z]))")
_COUNT = re.compile(r"[\W_]*[sd]?[\W\d_]*")  # such as _01 or -d2
_DATE_OR_ANIMAL = re.compile(r"\d{5,6}")  # 240331 may be either

SessionsHeld = Mapping[str, list[str]]  # by source: the sessions in its column, if it has one


def names_from_files(
    sheets: Sequence[Sheet], named_by_columns: Mapping[str, set[str]], held: SessionsHeld, pattern: str | None
) -> dict[str, Fields]:
    """For each sheet's source, the names that its columns do not give.

    They come from `pattern`, which is the config's `file_name`, or else from an NWB file itself. Failing those, a file
    with no column of sessions is a session, and its folder is the animal; a file with such a column is an animal.
    """
    names = {}
    taken_for_sessions = []
    taken_for_animals = []
    for sheet in sheets:
        in_columns = named_by_columns[sheet.source]
        stated = first_match(sheet, pattern) if pattern else {}
        own = {"session": sheet.path.name} | sheet.names | stated
        if "animal" not in own and "animal" not in in_columns:
            is_a_guess = not sheet.source.startswith(DATA_FRAME) and "session" not in stated
            if "session" in in_columns:
                own["animal"] = sheet.path.name
                if is_a_guess:
                    taken_for_animals.append(sheet)
            else:
                own["animal"] = _folder_of(sheet).name
                if is_a_guess:
                    taken_for_sessions.append(sheet)
        names[sheet.source] = {key: name for key, name in own.items() if key not in in_columns}

    without_animal = [sheet for sheet in sheets if "animal" not in named_by_columns[sheet.source]]
    if pattern and (rivals := _rival_animals(without_animal, pattern)):
        reason = f"file_name splits their names in two ways, so that one animal may be '{rivals[0]}' or '{rivals[1]}'"
        raise _unclear(without_animal, held, reason)
    if objection := _why_not_sessions(taken_for_sessions):
        raise _unclear(taken_for_sessions, held, objection)
    if objection := _why_not_animals(taken_for_animals, held):
        raise _unclear(taken_for_animals, held, objection)
    return names


def _folder_of(sheet: Sheet) -> Path:
    return sheet.path.resolve().parent


def _has_repeats(values: Sequence[object]) -> bool:
    return len(set(values)) < len(values)


def _animal_numbers(name: str) -> tuple[str, ...]:
    """Such as ("12",) for rat12_day3."""
    return tuple(_ANIMAL_NUMBER.findall(name.lower()))


def _without_session(name: str) -> str:
    """The name, without any date or number of a session."""
    date = dated(name)
    if date and date.has_year and not _DATE_OR_ANIMAL.fullmatch(date.date):
        name = date.rest
    return _SESSION_NUMBER.sub("", name)


def _names_a_session(name: str) -> bool:
    return _without_session(name) != name


# Whether the names could mean something else


def _rival_animals(sheets: Sequence[Sheet], pattern: str) -> tuple[str, str] | None:
    """Two names for the first file's animal, if another match of the pattern would group the files otherwise."""
    if "{animal}" not in pattern or not sheets:
        return None
    first_matches, *later_ways = zip(*(all_matches(sheet, pattern) for sheet in sheets), strict=False)
    animals = [match["animal"].lower() for match in first_matches]
    is_one_word = len(set(animals)) == 1 and animals[0].isalpha()  # such as "rat"
    are_plainly_animals = "{session}" in pattern and all(map(_ANIMAL_NUMBER.fullmatch, animals))

    for matches in later_ways:
        rivals = [match["animal"].lower() for match in matches]
        pairs = set(zip(animals, rivals, strict=True))
        sessions = {match.get("session", "").lower() for match in matches}
        only_adds_a_count = all(_COUNT.fullmatch(rival.removeprefix(animal)) for animal, rival in pairs)
        leaves_no_session = len(sessions) == 1 and not _names_a_session(*sessions)
        if are_plainly_animals and only_adds_a_count and leaves_no_session:
            continue  # in R1_01_task and R1_02_task, "task" is no session

        regroups = len(pairs) > min(len(set(animals)), len(set(rivals)))
        # R1_hab is no other animal than R1, but cohort1_R1 may be another than cohort1.
        adds_a_number = any(re.findall(r"\d+", animal) != re.findall(r"\d+", rival) for animal, rival in pairs)
        if regroups and (is_one_word or adds_a_number) and not any(map(_names_a_session, rivals)):
            return animals[0], rivals[0]
    return None


def _why_not_sessions(sheets: Sequence[Sheet]) -> str | None:
    """Why these may not be sessions, with each folder an animal."""
    files_by_folder: dict[Path, list[str]] = {}
    for sheet in sheets:
        files_by_folder.setdefault(_folder_of(sheet), []).append(sheet.path.name.lower())
    names_recur = _has_repeats([sheet.path.name for sheet in sheets])  # as sessions' numbers do, and animals' do not
    for path, files in files_by_folder.items():
        folder = path.name.lower()
        is_named_as_animal = bool(_ANIMAL_NUMBER.search(folder) or _ANIMAL_CODE.fullmatch(folder))
        if not _are_one_animal_s(files, folder, folder_is_animal=is_named_as_animal or names_recur):
            return "may be of several"

    folders = [path.name.lower() for path in files_by_folder]
    if _has_repeats(folders):
        return "their folders share a name"
    if len(folders) > 1 and all(_names_a_session(folder) or _WEEKDAY.search(folder) for folder in folders):
        return "their folders may be sessions"
    return None


def _are_one_animal_s(files: list[str], folder: str, folder_is_animal: bool) -> bool:
    """Whether the files' names differ only in one thing, which is a date or a session's number."""
    if len(files) == 1:
        return True
    if len(set(map(_animal_numbers, files))) > 1:
        return False

    dates = [date for name in files if (date := dated(name)) and date.has_year]
    may_be_animals = not folder_is_animal and all(map(_DATE_OR_ANIMAL.fullmatch, files))
    if len(dates) == len(files) and not may_be_animals:
        other_texts = {_ENDS_IN_TIME.sub("", date.rest.strip()) for date in dates}
        return len(other_texts) == 1

    prefix = _before_the_changing_number(files)
    if prefix is None:
        return False
    if _ENDS_IN_SESSION_WORD.search(prefix) or _ANIMAL_NUMBER.search(prefix) or _SURELY_AN_ANIMAL.fullmatch(folder):
        return True
    return folder_is_animal and bool(_ENDS_IN_UNCLEAR_WORD.search(prefix))


def _before_the_changing_number(names: list[str]) -> str | None:
    """If the names differ in just one number, the text before it: "r1_day" for r1_day1 and r1_day2."""
    pieces = [re.split(r"(\d+)", name) for name in names]  # text, number, text, ...
    texts = {tuple(one[::2]) for one in pieces}
    if len(texts) > 1:
        return None
    changing = [place for place, values in enumerate(zip(*pieces, strict=True)) if len(set(values)) > 1]
    if len(changing) != 1:
        return None
    return "".join(pieces[0][: changing[0]])


def _why_not_animals(sheets: Sequence[Sheet], held: SessionsHeld) -> str | None:
    """Why each of these may not be an animal."""
    names = [sheet.path.name.lower() for sheet in sheets]
    if _has_repeats(names):
        return "some share a name"
    may_be_parts = "may be parts of one animal's log"
    if _has_repeats([_without_session(name) for name in names]):
        return may_be_parts

    by_animal_number: dict[tuple[str, ...], list[Sheet]] = {}
    for sheet in sheets:
        by_animal_number.setdefault(_animal_numbers(sheet.path.name), []).append(sheet)
    for number, files in by_animal_number.items():
        sessions = [session for sheet in files for session in held[sheet.source]]
        share_no_session = len(files) > 1 and not _has_repeats(sessions)
        if share_no_session and (number or all(map(str.isdecimal, sessions)) or any(map(_names_a_session, names))):
            return may_be_parts
    return None


# The message, with the patterns that would settle it


def _unclear(sheets: Sequence[Sheet], held: SessionsHeld, reason: str) -> DistmazeError:
    offers = _config_lines(sheets, held)
    alternative = f"write in the config {' or '.join(offers)}" if offers else "rename them as in R1_day1"
    files = some_of([sheet.source for sheet in sheets], 2)
    return DistmazeError(f"{files}: these name no animal, and {reason}; add an animal column, or {alternative}")


def _config_lines(sheets: Sequence[Sheet], held: SessionsHeld) -> list[str]:
    """A `file_name` for each sensible way to find the animals, with the animals that it gives."""
    lines: dict[tuple[str, ...], str] = {}
    for pattern in _usual_patterns(sheets, held):
        if not all(all_matches(sheet, pattern) for sheet in sheets) or _rival_animals(sheets, pattern):
            continue
        matches = [first_match(sheet, pattern) for sheet in sheets]
        if _are_sensible(matches, sheets, held):
            animals = tuple(match["animal"] for match in matches)
            shown = some_of(list(dict.fromkeys(animals)), 3)
            lines.setdefault(animals, f"file_name = {quoted(pattern)} (animals: {shown})")
    return list(lines.values())


def _usual_patterns(sheets: Sequence[Sheet], held: SessionsHeld) -> list[str]:
    """The likeliest come first."""
    session = "*" if all(held[sheet.source] for sheet in sheets) else "{session}"
    shared = shared_start([sheet.path.name for sheet in sheets])
    shared_words = re.sub(r"[^-_ ]*$", "", shared)  # such as "rat_"
    patterns = [f"{start}{{animal}}{mark}{session}" for start in dict.fromkeys(["", shared_words]) for mark in "_- "]
    patterns += ["{animal}", f"{{animal}}/{session}"]
    patterns += [f"{session}{mark}{{animal}}" for mark in "_- /"]
    patterns.append(f"{{animal}}/{session}/*")
    if len({_folder_of(sheet).parent for sheet in sheets}) > 1:
        patterns.append(f"{{animal}}/*/{session}")
    return patterns


def _are_sensible(matches: Sequence[Fields], sheets: Sequence[Sheet], held: SessionsHeld) -> bool:
    """Whether no animal's name takes in a session's, none has the files of both R1 and R2, and no session is twice."""
    sessions = []
    numbers_by_animal: dict[str, set[tuple[str, ...]]] = {}
    for match, sheet in zip(matches, sheets, strict=True):
        animal = match["animal"]
        parts_of_path = [_without_session(part.lower()) for part in sheet.path.resolve().parts[-3:]]
        if not any(animal.lower() in part for part in parts_of_path):
            return False
        numbers_by_animal.setdefault(animal, set()).add(_animal_numbers(sheet.path.name))
        own_sessions = held[sheet.source] or [match.get("session", sheet.path.name)]
        sessions += [(animal, session) for session in own_sessions]
    pools_animals = any(len(numbers) > 1 for numbers in numbers_by_animal.values())
    return not pools_animals and not _has_repeats(sessions)
