"""Metrics that a model defines. The server holds their values; with no server, the objects do."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from . import link, outbox
from .errors import TritonModelException

if TYPE_CHECKING:
    from collections.abc import Iterable


class Metric:
    """One series. It is shared by all that have its name and labels, and is reported while any of them lives."""

    _handle = 0

    def __init__(self, family: MetricFamily, labels: dict[str, str] | None, buckets: Iterable[float] | None) -> None:
        self._kind, self._value = family._fields["kind"], 0.0
        if (buckets is None) == (self._kind == MetricFamily.HISTOGRAM):
            raise TritonModelException("a histogram needs buckets, and no other kind of metric takes them")
        if outbox.connected:
            bounds = [] if buckets is None else [float(bound) for bound in buckets if bound != math.inf]
            self._handle = link.query(metric={**family._fields, "labels": labels or {}, "buckets": bounds})

    def increment(self, value: float) -> None:
        if self._kind == MetricFamily.COUNTER and not value >= 0:
            raise TritonModelException(f"a counter cannot be incremented by {value}")
        self._update("increment", value, MetricFamily.COUNTER, MetricFamily.GAUGE)
        self._value += value

    def set(self, value: float) -> None:
        self._update("set", value, MetricFamily.GAUGE)
        self._value = float(value)

    def observe(self, value: float) -> None:
        self._update("observe", value, MetricFamily.HISTOGRAM)

    def value(self) -> float:
        self._check("value", MetricFamily.COUNTER, MetricFamily.GAUGE)
        return float(link.query(update={"handle": self._handle, "action": "value"})) if self._handle else self._value

    def _check(self, action: str, *kinds: str) -> None:
        if self._kind not in kinds:
            raise TritonModelException(f"a {self._kind} does not support {action}")

    def _update(self, action: str, value: float, *kinds: str) -> None:
        self._check(action, *kinds)
        if self._handle:  # as text, since JSON has no NaN
            link.note(update={"handle": self._handle, "action": action, "value": repr(float(value))})

    def __del__(self) -> None:
        if self._handle and outbox.connected:
            link.note(update={"handle": self._handle, "action": "drop"})


class MetricFamily:
    COUNTER, GAUGE, HISTOGRAM = "counter", "gauge", "histogram"

    def __init__(self, name: str, description: str, kind: str) -> None:
        if kind not in (self.COUNTER, self.GAUGE, self.HISTOGRAM):
            raise TypeError(f"{kind!r} is not MetricFamily.COUNTER, GAUGE or HISTOGRAM")
        self._fields = {"name": name, "help": description, "kind": kind}

    def Metric(self, labels: dict[str, str] | None = None, buckets: Iterable[float] | None = None) -> Metric:
        return Metric(self, labels, buckets)
