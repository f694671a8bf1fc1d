"""Carry a service's references over to another bundle, whose space may have changed."""

from __future__ import annotations

import msgspec
from msgspec.structs import replace

from perfward.errors import InputError
from perfward.model.space import Amounts, Condition, Continuous, Settings
from perfward.signals.throughput.model import Model
from perfward.signals.throughput.references import Reference


class StateSchema(msgspec.Struct, frozen=True, array_like=True):
    """How to read the settings and coordinates in a service's state."""

    bundle_id: str
    unit: str
    discrete: tuple[str, ...]
    continuous: tuple[Continuous, ...]

    @classmethod
    def of(cls, model: Model) -> StateSchema:
        return cls(model.id, model.space.unit, tuple(p.name for p in model.space.discrete), model.space.continuous)

    def translate(
        self, settings: Settings, coordinates: Amounts, model: Model, present: Condition
    ) -> tuple[Settings, Amounts] | None:
        """The same condition in the model's space, if it has one.

        A parameter that is new to the space is taken to have had its `present` value all along.
        """
        space = model.space
        values = space.values(present) | dict(zip(self.discrete, settings, strict=True))
        values |= {p.name: float(f"{p.amount(x):.12g}") for p, x in zip(self.continuous, coordinates, strict=True)}
        try:
            condition = space.read(values)
        except InputError:
            return None
        if space.unit != self.unit or space.idle(condition):
            return None
        return condition.settings, space.coordinates(condition.amounts)

    def carry(self, references: list[Reference], model: Model, present: Condition) -> list[Reference]:
        """Those that still apply. Of several that now share a cell, the one used last."""
        carried = {}
        for reference in sorted(references, key=lambda r: r.used):
            if place := self.translate(reference.settings, reference.coordinates, model, present):
                cell = model.space.cell(*place)
                known = dict(zip(self.continuous, reference.slopes, strict=True))
                slopes = tuple(known.get(p, s) for p, s in zip(model.space.continuous, model.slopes, strict=True))
                carried[cell] = replace(reference, settings=cell[0], bins=cell[1], coordinates=place[1], slopes=slopes)
        return list(carried.values())
