"""Shapes in a history that one percentile would miss."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

from bot.model.cluster.usage import CPU_STEP, MEMORY_STEP, Floats, Life
from bot.model.units import DAY, HOUR, MINUTE
from bot.sizing.usage.series import in_rows, row_peaks

_HOURS_A_DAY = DAY // HOUR
_HOURS_A_WEEK = 7 * _HOURS_A_DAY
_HELD_STEPS = 30 * MINUTE // CPU_STEP
_LIVES_JUDGED = 12


def recurring_spike(busiest: Floats) -> tuple[float, Literal["daily", "weekly"]]:
    """The highest level that is held for half an hour and returns around the same hour, and how often it does."""
    if len(busiest) < 3 * DAY // CPU_STEP:
        return 0.0, "daily"
    held = busiest[: len(busiest) - _HELD_STEPS + 1]
    for shift in range(1, _HELD_STEPS):
        held = np.minimum(held, busiest[shift : shift + len(held)])
    hours = np.fmax(row_peaks(held, HOUR // CPU_STEP), 0)
    near = _near(hours)
    days = np.fmax(in_rows(near, _HOURS_A_DAY), 0)
    daily = np.sort(days, axis=0)[len(days) // 3].max()  # on two days in three, so weekdays suffice
    weekly = np.minimum(hours[_HOURS_A_WEEK:], near[:-_HOURS_A_WEEK]).max(initial=0)
    return (float(weekly), "weekly") if weekly > 1.1 * daily else (float(max(daily, weekly)), "daily")


def _near(hours: Floats) -> Floats:
    """Each hour's peak with its neighbours', as schedules drift and clocks change."""
    padded = np.concatenate([hours[:1], hours, hours[-1:]])
    widened: Floats = np.fmax(np.fmax(padded[2:], padded[1:-1]), padded[:-2])
    return widened


def last_deploy(lives: Sequence[Life]) -> int | None:
    """When the newest image first ran, if another ran before it."""
    if not lives or lives[0].image == lives[-1].image:
        return None
    return next(life.start for life in lives if life.image == lives[-1].image)


def leak_per_day(lives: Sequence[Life]) -> int | None:
    """Bytes a day, where memory climbs to the end of most runs. A warm-up levels off, and so does not count."""
    longest = sorted(lives, key=lambda life: -len(life.peaks))[:_LIVES_JUDGED]
    # Runs of days show a slow climb through the daily cycle. Shorter ones count only where no run lasts.
    judged = [life for life in longest if len(life.peaks) >= 2 * _HOURS_A_DAY]
    judged = judged or [life for life in longest if len(life.peaks) >= 4]
    climbs = [(rate, len(life.peaks)) for life in judged if (rate := _climb(life.peaks))]
    hours = sum(length for _, length in climbs)
    if not climbs or hours < 0.6 * sum(len(life.peaks) for life in judged):
        return None
    return int(sum(rate * length for rate, length in climbs) / hours)


def _climb(peaks: Floats) -> float | None:
    days = len(peaks) // _HOURS_A_DAY
    width, least = (max(1, days // 4) * _HOURS_A_DAY, 0.04) if days >= 2 else (len(peaks) // 4, 0.2)
    parts = np.fmax.reduce(peaks[len(peaks) % width :].reshape(-1, width), axis=1).tolist()
    rises = [later - earlier for earlier, later in pairwise(parts)]
    whole = parts[-1] - parts[0]
    if whole >= least * parts[0] > 0 and all(rise > whole / len(rises) / 4 for rise in rises) and _is_steady(peaks):
        return float(whole / (len(rises) * width * MEMORY_STEP) * DAY)
    return None


def _is_steady(peaks: Floats) -> bool:
    """Four parts in rising order come by chance too. Daily peaks on a line do not."""
    daily = row_peaks(peaks[len(peaks) % _HOURS_A_DAY :], _HOURS_A_DAY)
    days = np.flatnonzero(~np.isnan(daily))
    return len(days) < 4 or bool(np.corrcoef(days, daily[days])[0, 1] >= 0.9)
