"""The speed of segmentation on simulated series, alone and against ruptures and Apache Otava."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.diagnosis import peer
from perfward.diagnosis.changepoints import segment

OTAVA = "apache-otava==0.8.0"  # its pins conflict with perfward's, so it gets an environment of its own
ENVIRONMENT = Path(__file__).resolve().parents[2] / ".cache" / "otava"


def series(n, every=1000):
    """Unit noise around 100, with a step of 3 to 6 every so many points, and the steps' places."""
    rng, count = np.random.default_rng(n), -(-n // every)
    steps = rng.uniform(3, 6, count) * (-1) ** np.arange(count)
    return 100 + np.repeat(steps.cumsum(), every)[:n] + rng.normal(size=n), list(range(every, n, every))


def timed(values, repeats=3, **options):
    seconds = []
    for _ in range(repeats):
        began = time.process_time()
        changes = segment(values, **options)
        seconds.append(time.process_time() - began)
    return min(seconds), changes


def accuracy(found, truth):
    hits = sum(any(abs(change - true) <= 5 for change in found) for true in truth)
    return f"{hits} of {len(truth)} found, {len(found) - hits} extra"


def scaling(_):
    segment(series(3000)[0])  # loads the compiled search
    print("| Points | A change every 1,000 | Changes | No change | No change, K = 0.6 |\n" + "| --- " * 5 + "|")
    for n in (10_000, 100_000, 1_000_000):
        (values, truth), steady = series(n), series(n, n)[0]
        seconds, changes = timed(values)
        flat = [f"{timed(steady, 1, k=k)[0]:.3g} s" if k == 3 or n <= 100_000 else "not run" for k in (3, 0.6)]
        print(f"| {n:,} | {seconds:.3g} s | {accuracy(changes, truth)} | {' | '.join(flat)} |", flush=True)


def peers(_):
    if not (ENVIRONMENT / "bin" / "otava").exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
        subprocess.run([ENVIRONMENT / "bin" / "pip", "install", "--quiet", OTAVA], check=True)
    segment(series(3000)[0])
    print("| Points | Tool | CPU time | Times perfward's | Changes | Whole process |\n" + "| --- " * 6 + "|")
    for n in (3000, 30_000):
        values, truth = series(n)
        own, changes = timed(values)
        with tempfile.TemporaryDirectory() as folder:
            np.save(saved := f"{folder}/series.npy", values)
            np.savetxt(table := f"{folder}/series.csv", values, "%.6f", header="value", comments="")
            whole = _process([sys.executable, "-m", "perfward", "changepoints", table, "--json"])[0]
            print(f"| {n:,} | perfward | {own:.3g} s | 1 | {accuracy(changes, truth)} | {whole:.1f} s |", flush=True)
            for tool, python in (("ruptures", sys.executable), ("Otava", ENVIRONMENT / "bin" / "python")):
                whole, done = _process([python, peer.__file__, tool, saved])
                if done.returncode < 0 and whole >= peer.LIMIT - 5:
                    print(f"| {n:,} | {tool} | stopped at ten minutes | over {peer.LIMIT / own:,.0f} | | |")
                    continue
                done.check_returncode()
                seconds, found = json.loads(done.stdout)
                cells = f"{seconds:.3g} s | {seconds / own:,.0f} | {accuracy(found, truth)} | {whole:.1f} s"
                print(f"| {n:,} | {tool} | {cells} |", flush=True)


def _process(command):
    """Runs it once, at the lowest priority."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(command, stdout=subprocess.PIPE, preexec_fn=lambda: os.nice(19))
    if done.returncode > 0:
        done.check_returncode()
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, done
