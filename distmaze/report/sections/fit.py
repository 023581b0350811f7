"""The report on a fit."""

from distmaze.fitting.results import FIT, Fit
from distmaze.report import fits
from distmaze.report.sections.section import Section, how_to_reproduce


def of_fit(fit: Fit, everything: bool) -> list[Section]:
    """The verdict with the main table and the figures, then the other tables and how the log was read."""
    (_, main_table), *other_tables = fit.in_words().items()
    opening = Section(
        f"Fit: {fit.folder.resolve().name}",
        [fit.description, *fit.verdict],
        table=main_table,
        exhibits=list(fits.figures(fit, everything)),
    )
    command = ["launch.fit", "--resume", "."]
    return [
        opening,
        *(Section(title, table=rows, folded=True) for title, rows in other_tables),
        Section("How the log was read", fit.reading, folded=True),
        how_to_reproduce(command, "The folder holds the log and the tasks.", fit.versions, fit.folder / FIT),
    ]
