"""An A3C run in the terminal."""

from distmaze.runs.run import Run
from distmaze.runs.wording import summary_in_words
from distmaze.world.task import Task
from launch._show_task import print_policy
from launch._terminal import output, print_values


def print_run(run: Run) -> None:
    """The run's result, its policy if that is a table, and any advice."""
    summary = run.summary
    output.print(f"\n{summary['steps']:,} steps and {summary['updates']:,} updates in {summary['train_seconds']:.2f} s")
    print_values(summary_in_words(summary))
    if isinstance(run.task, Task) and run.setup.has_policy_table:
        policy, _ = run.agent.policy()
        print_policy(run.task, policy, "Learned policy")
    for note in summary["notes"]:
        output.print(note)
