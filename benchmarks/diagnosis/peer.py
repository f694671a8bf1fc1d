"""Segments a saved series with one tool, and prints its CPU seconds and changes. Imports are not timed."""

import json
import math
import resource
import sys
import time

import numpy as np

LIMIT = 600  # CPU seconds

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CPU, (LIMIT, LIMIT))
    tool, values = sys.argv[1], np.load(sys.argv[2])
    if tool == "ruptures":
        import ruptures

        began = time.process_time()
        changes = ruptures.Pelt(model="l1").fit(values).predict(pen=2 * math.log(len(values)))[:-1]
    else:
        from otava.analysis import compute_change_points

        began = time.process_time()
        changes = [change.index for change in compute_change_points(values.tolist())[0]]
    print(json.dumps([time.process_time() - began, list(map(int, changes))]))
