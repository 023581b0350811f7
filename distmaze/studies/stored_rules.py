"""Users' rules in the folder of a study or a fit: storing them, and checking them before the work is resumed."""

import hashlib
import json
from collections.abc import Collection, Sequence
from pathlib import Path

from distmaze.agents.methods import Method
from distmaze.agents.own_modules import copies_folder
from distmaze.documents import read_text
from distmaze.errors import DistmazeError
from distmaze.storage.folder import Folder
from distmaze.storage.records import DamagedError, as_json

RULES = "rules.json"  # for each copy, the digest of its text and the path of its original


def store_rules(folder: Folder, methods: Sequence[Method | None]) -> list[str | None]:
    """Copy each user's rule among `methods`, with its modules, as `rule-N.py` and `rule-N.modules/`.

    Gives for each the `method` that names its copy, for `method_named(..., base=folder.path)`; None for the others.
    """
    names: list[str | None] = []
    files: dict[str, tuple[str, Path]] = {}
    for number, method in enumerate(methods, 1):
        if method is None or method.path is None:
            names.append(None)
            continue
        copy = f"rule-{number}.py"
        names.append(copy + method.without_file)
        files[copy] = method.source, method.path
        for module in method.modules:
            files[f"{copies_folder(Path(copy))}/{module.file}"] = module.source, module.path

    earlier = _read_record(folder.path)
    # A resumed folder reads its rules from its own copies, which must not be noted as the originals.
    original_of = {(folder.path / name).resolve(): noted["original"] for name, noted in earlier.items()}
    texts, record = {}, {}
    for name, (text, path) in files.items():
        texts[name] = text
        original = original_of.get(path.resolve(), str(path.resolve()))
        record[name] = {"digest": _digest(text), "original": original}
    if record:
        folder.write_all(texts | {RULES: as_json(record)})
    elif earlier:
        folder.remove(RULES)
    folder.remove(*(earlier.keys() - record.keys()))
    return names


def check_stored_rules(path: Path, originals: bool | Collection[str] = True) -> None:
    """Refuse to resume a folder whose copy of a rule, or of one of its modules, is not what the work began with.

    With `originals`, also refuse if a file that was copied has been edited since; one that is gone does not matter.
    `originals` may instead list the copies, such as `rule-1.py`, whose originals to check.
    None of the user's code is run.
    """
    for name, noted in _read_record(path).items():
        copy = path / name
        original = Path(noted["original"])
        if not copy.is_file() or _digest(read_text(copy)) != noted["digest"]:
            raise DistmazeError(
                f"{copy}: was edited or removed after the results in this folder were made with it. Restore it (it "
                f"was a copy of {original}), or run the edited rule into a new --out"
            )
        rule = Path(name).parts[0].partition(".")[0] + ".py"  # a module's copy is in rule-N.modules
        checks_original = originals if isinstance(originals, bool) else rule in originals
        if checks_original and original.is_file() and _digest(read_text(original)) != noted["digest"]:
            raise DistmazeError(
                f"{original}: was edited after the results in {path} were made with it. Run the edited rule into a "
                "new --out, or in a fit name its file again with --models. To go on with the rule as it was, give the "
                "folder's own study.toml or fit.toml together with --resume"
            )


def _digest(text: str) -> str:
    return hashlib.sha256(text.strip().encode()).hexdigest()


def _read_record(path: Path) -> dict[str, dict[str, str]]:
    if RULES not in Folder(path).own or not (path / RULES).exists():
        return {}
    try:
        record = json.loads((path / RULES).read_bytes())
        return {name: {key: str(noted[key]) for key in ("digest", "original")} for name, noted in record.items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedError(f"{path / RULES}: damaged; restore it from a copy, or remove it") from error
