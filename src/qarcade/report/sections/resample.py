"""Bringing curves to a size that a page can hold, and the seeds of an arm to one curve."""

import numpy as np

from qarcade.report.figure import Points
from qarcade.report.read.logbook import STEP_TOLERANCE

MAX_POINTS = 160


def thinned(points: Points, limit: int = MAX_POINTS) -> Points:
    """At most `limit` evenly spaced points, the first and the last among them."""
    count = len(points.values)
    kept = np.linspace(0, count - 1, min(count, limit)).round().astype(int)
    return Points(points.steps[kept], points.seconds[kept], points.values[kept])


def over_seeds(curves: list[Points]) -> Points | None:
    """At each step, the mean value and mean time of the seeds that got there, and their range."""
    curves = [curve for curve in curves if len(curve.values)]
    if len(curves) < 2:
        return thinned(curves[0]) if curves else None
    steps = np.unique(np.concatenate([curve.steps for curve in curves]))
    slack = STEP_TOLERANCE * steps[-1]
    if len(steps) > MAX_POINTS:
        steps = np.linspace(steps[0], steps[-1], MAX_POINTS)
    else:
        steps = steps[np.append(np.diff(steps) > slack / 4, True)]
    absent = np.array([(steps < c.steps[0] - slack) | (steps > c.steps[-1] + slack) for c in curves])
    values = np.where(absent, np.nan, [np.interp(steps, c.steps, c.values) for c in curves])
    seconds = np.where(absent, np.nan, [np.interp(steps, c.steps, c.seconds) for c in curves])
    kept = ~absent.all(axis=0)
    values = values[:, kept]
    # When a slow seed ends, the mean time of the others would step back.
    times = np.maximum.accumulate(np.nanmean(seconds[:, kept], axis=0))
    band = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    return Points(steps[kept], times, np.nanmean(values, axis=0), band)
