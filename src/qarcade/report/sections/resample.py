"""Bringing curves to a size that a page can hold, and the seeds of an arm to one curve."""

import numpy as np

from qarcade.report.figure import Floats, Points
from qarcade.report.read.logbook import STEP_TOLERANCE

MAX_POINTS = 160


def thinned(points: Points, limit: int = MAX_POINTS) -> Points:
    """At most `limit` evenly spaced points, the first and the last among them."""
    count = len(points.values)
    kept = np.linspace(0, count - 1, min(count, limit)).round().astype(int)
    return Points(points.steps[kept], points.seconds[kept], points.values[kept])


def over_seeds(curves: list[Points]) -> Points | None:
    """The mean value, mean time and range of the seeds, over the steps at which all of them have a value."""
    curves = [curve for curve in curves if len(curve.values)]
    if len(curves) < 2:
        return thinned(curves[0]) if curves else None
    if (found := aligned(curves)) is None:
        return None
    steps, seconds, values = found
    return Points(steps, seconds, values.mean(0), (values.min(0), values.max(0)))


def aligned(curves: list[Points]) -> tuple[Floats, Floats, Floats] | None:
    """The steps that all of them reach, the mean time at each, and a row of values for each curve."""
    steps = np.unique(np.concatenate([curve.steps for curve in curves]))
    slack = STEP_TOLERANCE * steps[-1]
    steps = steps[
        (steps >= max(c.steps[0] for c in curves) - slack) & (steps <= min(c.steps[-1] for c in curves) + slack)
    ]
    if not len(steps):
        return None
    if len(steps) > MAX_POINTS:
        steps = np.linspace(steps[0], steps[-1], MAX_POINTS)
    else:
        steps = steps[np.append(np.diff(steps) > slack / 4, True)]
    values = np.array([np.interp(steps, curve.steps, curve.values) for curve in curves])
    seconds = np.mean([np.interp(steps, curve.steps, curve.seconds) for curve in curves], axis=0)
    return steps, seconds, values
