"""Server-sent events and long polls last for as long as the client stays, so their time says nothing of the server.

They end with a 200 like any request. Only a route's usual time and its name tell them apart. Times are logs of seconds.
"""

from __future__ import annotations

import math
import re
from functools import lru_cache

SHORTEST = math.log(2)  # a route called `/events` that usually answers sooner is a list of events
UNNAMED = math.log(20)  # polls commonly time out after 25 or 30 seconds, before a proxy's minute does
APART = math.log(10)  # from the service's quickest route. Where all routes are slow, slow work is what it does.

_NAMED = re.compile(r"(?<![a-z])(sse|events|(event)?stream(ing)?|(long)?poll(ing)?|watch|subscribe|listen)(?![a-z])")
_WRITES = ("POST ", "PUT ", "PATCH ", "DELETE ")


def is_stream(route: str, usual: float, quickest: float) -> bool:
    return _is_named(route) or (usual > max(UNNAMED, quickest + APART) and not route.upper().startswith(_WRITES))


@lru_cache(maxsize=1024)
def _is_named(route: str) -> bool:
    return bool(_NAMED.search(re.sub("(?<=[a-z])(?=[A-Z])", " ", route).lower()))
