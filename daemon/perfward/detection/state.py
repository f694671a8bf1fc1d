"""A detector's state as small named parts, so that a window rewrites only those it touched.

`head` changes with every window. `layout`, `ref/N` and `noise/N` change one at a time.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache

import msgspec

from perfward.detection.alert import Alert
from perfward.detection.throughput.baseline import BaselineState, Sample
from perfward.detection.throughput.incident import Loss
from perfward.detection.throughput.references import Reference
from perfward.detection.throughput.schema import StateSchema
from perfward.model.space import Settings
from perfward.service.watermark import Watermark

Changes = dict[str, bytes | None]  # null removes a part

encode = msgspec.msgpack.Encoder().encode


class DetectorState(msgspec.Struct, array_like=True, gc=False):
    baseline: BaselineState = msgspec.field(default_factory=lambda: BaselineState(0.0))
    watermark: Watermark = msgspec.field(default_factory=Watermark)
    alert: Alert = msgspec.field(default_factory=Alert)
    loss: Loss | None = None
    last: Sample | None = None  # the last window that was judged or learned
    held: list[tuple[float, float]] = []  # errors of suspect windows, which count as noise unless the alert fires
    maintenance: list[tuple[int | None, int]] = []
    unexplained: bytes = b""  # log ratios of healthy windows to their references, until they are collected
    unexplained_since: int = 0
    recurring: list[tuple[int, int, int]] = []  # maintenance

    def stand_down(self) -> None:
        """End any suspicion or incident."""
        self.alert, self.loss, self.held = Alert(), None, []


read_head = msgspec.msgpack.Decoder(DetectorState).decode
_reference = msgspec.msgpack.Decoder(Reference).decode
read_schema = lru_cache(maxsize=256)(msgspec.msgpack.Decoder(StateSchema).decode)


def read_baseline(parts: Mapping[str, bytes]) -> tuple[list[Reference], dict[int, bytes]]:
    """Parts with other names are someone else's, and are passed over."""
    references, batches = [], {}
    shared: dict[Settings, Settings] = {}
    for name, value in parts.items():
        if name.startswith("ref/"):
            reference = _reference(value)
            reference.settings = shared.setdefault(reference.settings, reference.settings)
            if not reference.probation_ends:  # state from before gains had a probation
                reference.surplus = 0.0
            references.append(reference)
        elif name.startswith("noise/"):
            batches[int(name.removeprefix("noise/"))] = value
    return references, batches
