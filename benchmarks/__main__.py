"""Runs distmaze and its peers in turn, and prints medians [least, most], ratios and targets."""

import argparse
import platform

from benchmarks import against_peers as peers
from benchmarks import at_scale, defaults, delays, field, fits, learning, scaling
from benchmarks.harness import Bench
from benchmarks.peers import tables

PARTS = {
    part.__name__: part
    for part in (
        peers.throughput, peers.time_to_95, peers.serial, peers.round_trips, peers.commands, peers.shipped_configs,
        peers.gymnasium, peers.tabular, peers.cohort, at_scale.mazes, at_scale.logging, at_scale.methods,
        at_scale.studies, at_scale.server, learning.learning, learning.default_on_ray, defaults.defaults,
        defaults.hidden_state, defaults.generated, defaults.baselines, delays.delays, delays.generated_delays,
        field.animals, field.planners, fits.fits, fits.fit_search, scaling.two_workers, scaling.many_workers,
    )
}  # fmt: skip

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: all of {', '.join(PARTS)}")
parser.add_argument("--repeats", type=int, default=3)
arguments = parser.parse_args()
if unknown := [name for name in arguments.parts if name not in PARTS]:
    parser.error(f"no part is named {unknown[0]}")

tables.export()
print(platform.platform(), "Python", platform.python_version())
for name in arguments.parts or PARTS:
    print(f"\n{name}", flush=True)
    PARTS[name](Bench(arguments.repeats))
