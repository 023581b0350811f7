"""The titles that labs give to columns. The patterns are matched with what `words_of` gives."""

import re

_NUMBERED = r" ?(id|name|number|num|nr|no|n|index|idx|code|count)?"
_ANIMAL_WORD = r"(animal|subject|subj|sub|participant|rat|mouse|monkey|bird|fish|rfid|(ear ?)?tag)"

# Whole titles.
ANIMAL = re.compile(_ANIMAL_WORD + _NUMBERED)
SESSION = re.compile(rf"(training|test)? ?(session|sess|ses|day|date) ?(date)?{_NUMBERED}")
TRIAL = re.compile(rf"(n|i|num)? ?trials?{_NUMBERED}")
TRIAL_START = re.compile(r"((trial )?(start ?time|time ?stamp)|trial (start|onset))( m?s)?")
FREE = re.compile(r"(is ?)?(free|unforced|(non|not) ?forced) ?(choice)? ?(trial)?s?")

# Parts of titles.
ANIMAL_WORD = re.compile(rf"{_ANIMAL_WORD}\b")
SESSION_WORD = re.compile(r"\b(session|sess|day|date)\b")
TIME = re.compile(r"time|onset|start|clock")
FORCED = re.compile(r"\b(is)?forced|\bforce (trial|choice)")
SIDE = re.compile(r"side|arm|dir")
DRIFTING_LEVEL = re.compile(r"batt|volt|weight|\btemp|\bage\b")
DURATION = re.compile(r"latency|reaction|\brt\b|duration|\biti\b|remaining|\bleft$|delay")
CONDITION = re.compile(  # what describes a session or a trial, and does not name it
    r"\b(block|stage|phase|drug|dose|inject|treat|condition|protocol|task|schedule|weight|experimenter|note|comment|"
    r"remark|stim|cue|odou?r|sound|tone|port|side|lever|prob|reward|rule|reversal|laser|(trial)?type|state|delay|"
    r"target|choice|response|outcome|correct|volume|water|temp|duration|trials|age\b)"
)


def words_of(title: str) -> str:
    """A title's words, in lower case and one space apart: "forced trials" for forcedTrials or Forced_trials."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))
