"""Every tuned number of the throughput signal, with its unit and its reason.

A log ratio of 0.03 is about 3%. Where a reason counts hours, windows last five minutes. What users may set is in
`detection.policy`, and the two numbers of the alert are in `detection.alert`. The other literals in this package are
midpoints (halves), terms of standard formulas, cache sizes and guards against overflow.
"""

import math

from perfward.model.times import HOUR

# References
TRUSTED = 3  # values. From this many on, a median outvotes one freak.
MATURE = 12  # values. Enough to fix a level or a spread. As windows, they outlast a draining backlog.
PROBATION = 36 * HOUR  # milliseconds. Until a gain has outlasted a daily cycle, a return from it is no loss.
NEW_SETTINGS = 12 * HOUR  # milliseconds. Settings are new for this long, the least level that a shift needs before it.
MARGIN_KEPT = 0.5  # share of the margin. It still applies below the former level of a gain on probation.

# Drift: the slow wander of a service about its references
DRIFT_GAIN = 0.25  # share of a healthy window's error. Follows cloud noise, which wanders over tens of minutes.
DRIFT_KEPT = 0.9  # share, at a change of settings. Drift cannot be checked across one, so its errors must fade.
MAX_RISE = 0.03  # log ratio. Drift is followed this far upwards; more than that is a gain.

# Noise
BATCH = 32  # values. The memory of the variance and of forecasts' errors, and the repeat profile's unit of renewal.
BATCHES = 16  # batches. Two days of errors hold about ten beyond the default `alpha`.
NOISE_MARGIN = 1.2  # factor. Noise is not stationary, so the recent past understates the next window's.
OUTLIER = 4.0  # standard deviations. Less is never anomalous, and no window teaches the baseline more than this.
DEFAULT_SIGMA = 0.02  # log ratio. The noise assumed for a bundle with too few repeated runs to measure it.
SMALLEST_SIGMA = 0.001  # log ratio. Keeps a constant series from making every wobble an outlier.
MANY = 1e5  # requests in a window. From here on, counting noise is under a third of a per cent, and is ignored.

# Forecasts, for a condition that has no reference
SPREAD_AT = 0.02  # probability. A forecast's spread is how far its bound at this level lies below its centre.
USUAL_ERROR = 50  # per cent of the spread. The upper quartile of the errors, if the profiles fit the service.
DEEPEST_ERROR = 75  # per cent of the spread. A shortfall may be a fault, and bad deploys must not blunt the next.
WORKLOAD_MULTIPLE = 2.0  # factor on the margin. Workload changes far more often than configuration, and breaks less.
NEAREST = 12  # references. Enough for a forecast or a fit of the service's size; the cost is cubic in it.
STEP_ROUNDING = 1.26  # factor. Fractions of a step are rounded up to its powers, so that folded paths can be cached.

# Incidents
PERSISTENCE_ODDS = 4.0  # odds. Against a fault that ends in the very window in which the settings change.
CLEAR_CUT = 2.0  # factor on the margin. A loss this deep is not noise, and never settles.
COLLAPSE = math.log(1 / 4)  # log ratio. Nor does this one, however wide the forecast is.
TRANSITIONAL_WEIGHT = 0.5  # of a bad window. One that spans a change is half as much evidence.
STALE = 6 * HOUR  # milliseconds. A suspicion does not outlast such a gap in the data; an incident does.
