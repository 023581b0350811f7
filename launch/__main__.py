"""`distmaze <command>`."""

from launch._app import run
from launch.a3c import a3c
from launch.baselines import baselines
from launch.fit import fit
from launch.report import report
from launch.study import study
from launch.task import task


def main() -> None:
    """Run the command that the command line names."""
    run(a3c, baselines, study, fit, report, task)


if __name__ == "__main__":
    main()
