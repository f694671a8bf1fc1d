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

_READ = frozenset(("events", "subscribe", "listen"))  # as the name of a write, these are ordinary
_ANY = frozenset(("sse", "stream", "streaming", "eventstream", "poll", "polling", "longpoll", "watch"))
_WRITES = ("POST ", "PUT ", "PATCH ", "DELETE ")


def is_stream(route: str, usual: float, quickest: float) -> bool:
    reads, words = not route.upper().startswith(_WRITES), _last_words(route)
    return bool(words & _ANY) or (reads and (bool(words & _READ) or usual > max(UNNAMED, quickest + APART)))


@lru_cache(maxsize=1024)
def _last_words(route: str) -> frozenset[str]:
    """Of the last segment that is no parameter."""
    last = [segment for segment in route.split("/") if segment[:1].isalpha()][-1:]
    return frozenset(word.lower() for segment in last for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", segment))
