"""The constants of the request signals, each with its unit and its reason."""

import math

# What is remembered.
BLOCK = 24  # windows summarised together: two hours, over which recorded noise has lost its autocorrelation
BLOCKS = 168  # two weeks of five-minute windows, so that no single day decides
MEMORY = 48  # windows that runs are looked for in, and that a new configuration is on trial for
REFIT_EVERY = 12  # blocks at most; fitting is the costliest step, but every two days makes false pages
UNSETTLED = 6  # the newest blocks, which set no limit: a leak takes half a day to show
TRACKED_ROUTES = 32  # bounds a service's state; the rest are pooled
KNOWN_CONFIGS = 8  # enough to roll back to, and for an autoscaler's usual sizes
YOUNG = 96  # windows of a new route, all of which its running averages take in
STRIDE = 7  # and then one in this many, which is a tenth faster, as accurate, and meets every time of day
ROUTE_MEMORY = 288  # windows taken in that those averages rest on: a week's

# Counting noise.
SPREAD = 0.7  # the standard deviation of one request's log latency, in round figures
BUSY = 20  # requests in a window, from which a route is also judged alone

# Latency against load.
LOAD_CELL = 0.12  # log load; latency near saturation bends too fast for wider cells
COST_POWER = 0.5  # a request adds to load as this power of its usual latency, since part of that is waiting
UNSEEN_SLOPE = 1.5  # past the highest load seen, latency may rise as this power of load: a queue at 60% utilisation
UNSEEN_MOST = math.log(4)  # but no further than this, which is overload
SURGE = 0.05  # a jump in requests from which a service with no routes may be serving another kind
SURGE_COST = 4.0  # times the mean that those may take, as a search or an export does

# The tail.
FAR_SHARE = 0.01  # of a route's requests usually take longer than its far threshold
FAR_LEAST = math.log(2)  # and the threshold is at least this far above its typical request

# Errors.
ROUTE_ERRORS = 10.0  # times the service's smallest effect, for one route alone
DISPLACED = 0.4  # of the expected requests; fewer may go missing by chance, so refusals replace none of those
MOSTLY = 0.5  # of the requests; if so many fail, the window tells of an outage and not of the service
FAILURES_TIMED = 0.1  # of them; if so many more fail than usual, and take no time, they move the mean by a tenth

# Runs: k of the last m windows. Dense ones find a step, the sooner the larger; sparse ones a fault that comes and goes.
SPANS = ((2, 2), (3, 3), (5, 6), (9, 12), (18, 24), (36, 48), (3, 12), (4, 48))
TESTS = 4.0  # the spans and checks overlap, and page about as often as this many independent tests
LIGHTEST = 0.5  # the Weibull power of the longest runs' tail: a Gaussian's
HIGH = 80, 95  # the percentiles of block heights that set the tail's scale; those above may be missed faults
UNSURE = 4.0  # blocks; limits and smallest effects that rest on n of them are 1 + UNSURE / n times as large
CAUTION = 4.0  # latency's smallest effect starts this many times as large, since its daily cycle is unknown
CAUTIOUS_FOR = 11  # settled blocks, about a day, over which that shrinks away
HOLD = 0.75  # of the size that would page again, above which an incident goes on
PATIENCE = 6  # good windows that end an incident: half an hour
RELAPSE = 24  # and one that began within `MEMORY` windows of the last, so that a marginal fault pages twice at most

# Recurrences.
RECURS_ON, RECURS_WITHIN = 3, 7  # days; three make a pattern, as do the last two, and a week covers weekends
RECURS_FOR = 6 * 3_600_000  # milliseconds; trouble that lasts longer each day is a fault, and no job
RECURS_SLACK = 15 * 60_000  # milliseconds by which a job may start early or end late
EARLY = 1152  # windows, four days, in which a job may be too small for the cautious limits and not for later ones
UNUSABLE = math.log(10)  # a service or a route that is this much slower is down, whatever job runs beside it
UNUSABLE_TAIL = 0.25  # and so is one with this share of its requests stalled
RECURS_GROWTH = 1.5  # times its usual size, past which it pages again
