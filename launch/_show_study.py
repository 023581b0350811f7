"""A study in the terminal."""

import typer

from distmaze.studies.measure_wording import differences_in_words, measures_in_words
from distmaze.studies.results import Study
from distmaze.studies.wording import legend, ranking_in_words, verdicts
from launch._terminal import output, print_tables, status

_MOST_SEEDS_NAMED = 20


def print_study(study: Study) -> None:
    """The ranking and the verdicts or, for an experiment, the measures and their differences."""
    if not study.phases:
        print_tables(ranking_in_words(study))
        output.print(*legend(study), *verdicts(study), sep="\n")
    elif study.finished_members:
        print_tables(measures_in_words(study.measures))
        output.print(*differences_in_words(study.measures), sep="\n")


def exit_if_any_failed(study: Study) -> None:
    """Name the members that failed, and exit with status 1 if there are any."""
    groups = [group for group in study.groups if group.failed]
    for group in groups:
        seeds = [str(member["seed"]) for member in group.failed]
        if len(seeds) > _MOST_SEEDS_NAMED:
            seeds = [*seeds[:_MOST_SEEDS_NAMED], "..."]
        status.print(f"Failed: {group.label} on {group.task}, seed {', '.join(seeds)}: {group.failed[0]['error']}")
    if groups:
        raise typer.Exit(1)
