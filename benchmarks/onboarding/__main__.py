"""Measure `perfward init` on simulated histories in a real Prometheus."""

import argparse

from benchmarks.onboarding import requests

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seeds", type=int, nargs="+", default=[11])
for seed in parser.parse_args().seeds:
    requests.main(seed)
