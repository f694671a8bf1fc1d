"""Check diagnosis against published results and planted truth, and time it against other tools.

DATA is a folder with the files that docs/data.md lists.
"""

import argparse
import os
import sys
import time
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as the command does, before numpy is loaded

from benchmarks.diagnosis import changes, methods, planted, speed
from perfward.diagnosis.changepoints import segment
from perfward.diagnosis.readers.series_file import read_series
from perfward.diagnosis.standout.search import find_pieces
from perfward.diagnosis.zones import find_zones, trailing

# R-FPOP with its defaults, as TCPDBench (van den Burg and Williams) publishes it.
WELL_LOG = [4, 173, 179, 255, 281, 311, 343, 402, 412, 422, 432, 462, 464, 622, 643, 673]


def well_log(data):
    (series,), _, _ = read_series(data / "well-log.csv", [], None)
    found = segment(series.values)
    print(f"{found}: {'the same as' if found == WELL_LOG else 'NOT'} the published result")
    print(f"By default: {[piece.start for piece in find_pieces(series.values)[1:]]}")
    return found != WELL_LOG


def zones(_):
    print("| Stray anomalies | Zones recovered exactly | Other zones |\n" + "| --- " * 3 + "|")
    for stray in (0, 0.02):
        found = [
            list(map(planted.where, find_zones(planted.SPACE, *planted.sample(400, s, stray=stray))))
            for s in range(100)
        ]
        exact = sum(zone in each for each in found for zone in planted.ZONES)
        print(f"| {stray:.0%} | {exact} of {3 * len(found)} | {sum(map(len, found)) - exact} |")
    print()
    for what, where, stray in (
        ("in one zone", planted.ZONES[:1], 0.025),
        ("in three", planted.ZONES, 0),
        ("scattered", (), 0.1),
    ):
        runs, expected = planted.sample(5000, 0, where, stray)
        began = time.process_time()
        count = len(find_zones(planted.SPACE, runs, expected))
        seconds = time.process_time() - began
        print(f"5,000 samples with {trailing(runs, expected).sum()} anomalies, {what}: {seconds:.2f} s, zones: {count}")


PARTS = {
    part.__name__.replace("_", "-"): part
    for part in (well_log, changes.shapes, changes.shifts, zones, methods.methods, speed.scaling, speed.peers)
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, metavar="DATA")
parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(PARTS):
    parser.error(f"there is no part {unknown.pop()}")
if missing := [
    name for name in ("well-log.csv", changes.NOISE, *methods.SURFACES) if not (arguments.data / name).is_file()
]:
    parser.error(f"{arguments.data} lacks {', '.join(missing)}")
failed = False
for name in arguments.parts or PARTS:
    print(f"\n## {name}\n", flush=True)
    failed |= bool(PARTS[name](arguments.data))
sys.exit(failed)
