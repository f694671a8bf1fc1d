"""Score perfward, with its default settings, on every scenario."""

from __future__ import annotations

import argparse
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from benchmarks.quality import simulated
from benchmarks.quality.recipes import recipes
from benchmarks.quality.scenario import Recipe, write
from benchmarks.quality.score import score_file
from tests.support.processes import perfward

FIGURES = (
    *("f1", "false_pages_per_week", "healthy_time_firing", "fault_time_held", "median_delay_windows"),
    *("healthy_p_le_0.05", "healthy_p_le_0.01", "faulty_p_le_0.05", "unknown"),
)

Scores = dict[str, float]


def prepare(name: str, recipe: Recipe, folder: Path, seed: int) -> Path:
    """Write the scenario, and give its bundle."""
    write(name, recipe, folder, seed)
    offline = folder / ("measurements.csv" if recipe.test_bed else "history.jsonl")
    perfward(
        "profiles", "build", "--space", folder / "space.yaml", offline, "--out", folder / "bundle"
    ).check_returncode()
    return folder / "bundle"


def run(name: str, recipe: Recipe, seed: int, with_peers: bool) -> dict[str, Scores]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        bundle = prepare(name, recipe, folder, seed)
        perfward(
            "replay", "--profiles", bundle, folder / "windows.jsonl", "--out", folder / "verdicts"
        ).check_returncode()
        scores = {"perfward": score_file(folder, folder / "verdicts")}
        if with_peers:
            from threadpoolctl import threadpool_limits

            from benchmarks.quality.peers import peers

            with threadpool_limits(1):
                scores |= peers(folder)
        return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", default=Path(), help="the public data; see docs/data.md")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--peers", action="store_true", help="also score the alternatives")
    parser.add_argument("--crossed", action="store_true", help="the same systems with other noise, load and sizes")
    parser.add_argument("--simulated", action="store_true", help="eight simulated systems, which need no data")
    parser.add_argument("--noise", type=float, default=1.0, help="multiply the log of the noise by this")
    parser.add_argument("--jobs", type=int, help="processes; by default one for each core")
    options = parser.parse_args()
    try:
        measured = None if options.simulated else recipes(options.data, options.crossed)
    except OSError as error:
        parser.error(f"{error}; pass the data folder, as in `make bench-quality DATA=folder`")
    rows: dict[tuple[str, str], list[Scores]] = defaultdict(list)
    with ProcessPoolExecutor(options.jobs) as pool:
        jobs = [
            (name, pool.submit(run, name, replace(recipe, noise=recipe.noise**options.noise), seed, options.peers))
            for seed in options.seeds
            for name, recipe in (measured or simulated.recipes(seed)).items()
        ]
        for name, job in jobs:
            for detector, scores in job.result().items():
                rows[detector, name].append(scores)
                rows[detector, "mean"].append(scores)
    print("detector", "scenario", "runs", *FIGURES, sep=" | ")
    for (detector, name), found in sorted(rows.items(), key=lambda item: (item[0][0], item[0][1] == "mean")):
        means = (f"{fmean(scores[figure] for scores in found):.4g}" for figure in FIGURES if figure in found[0])
        print(detector, name, len(found), *means, sep=" | ")


if __name__ == "__main__":
    main()
