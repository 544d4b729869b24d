"""What is remembered of a vehicle, and the rules that judge its next report."""

import marshal
import math
from dataclasses import dataclass, field

MAX_AHEAD_MS = 300_000
MAX_GAP_MS = 300_000
FORGET_AFTER_MS = 24 * 3_600_000
MAX_MPH = 140
SPEED_SPAN_MS = 15_000
SHORTEST_STRETCH_MS = 3000
ACCELERATION = 1.0
FIX_ERROR_METERS = 50.0
POWER = 15.0
JITTER = 1.5
MPH_PER_METER_PER_SECOND = 3600 / 1609.344
EARTH_RADIUS_METERS = 6_371_000

# Time, longitude and latitude.
Fix = tuple[int, float, float]
# Metres and milliseconds.
Leg = tuple[float, int]
# Miles per hour, metres and seconds.
Movement = tuple[float | None, float | None, float | None]


class RejectedError(Exception):
    """Carries the reason."""


def leg_between(start: Fix, end: Fix) -> Leg:
    half_lat = math.sin(math.radians(end[2] - start[2]) / 2)
    half_lon = math.sin(math.radians(end[1] - start[1]) / 2)
    parallels = math.cos(math.radians(start[2])) * math.cos(math.radians(end[2]))
    haversine = half_lat * half_lat + parallels * half_lon * half_lon
    return 2 * EARTH_RADIUS_METERS * math.asin(min(math.sqrt(haversine), 1)), end[0] - start[0]


def pace(leg: Leg) -> float:
    return leg[0] / (leg[1] / 1000)


def mph(leg: Leg) -> float:
    return pace(leg) * MPH_PER_METER_PER_SECOND


def is_surge(before: Leg, span: Leg, millis: int) -> bool:
    old, new = pace(before), pace(span)
    seconds = max(millis, SPEED_SPAN_MS) / 1000
    return new > JITTER * old and new * new - old * old > 2 * POWER * seconds


@dataclass
class Track:
    mentioned_at: int = 0
    last: Fix | None = None
    doubted: Fix | None = None
    rejected_at: int | None = None
    repeated_at: int = 0
    is_still: bool = False
    # Newest first.
    stretches: list[Leg] = field(default_factory=list)

    @classmethod
    def load(cls, stored: bytes | None, published: int) -> "Track":
        track = cls(*marshal.loads(stored)) if stored else cls()
        return track if published - track.mentioned_at <= FORGET_AFTER_MS else cls()

    def dump(self) -> bytes:
        return marshal.dumps(tuple(vars(self).values()))

    def judge(self, fix: Fix, is_dated_by_header: bool, published: int) -> Movement | None:
        """Returns None for a repeat."""
        self.mentioned_at = max(self.mentioned_at, published)
        time, lon, lat = fix
        try:
            if not (abs(lat) <= 90 and abs(lon) <= 180 and (lat != 0 or lon != 0) and time > 0):
                raise RejectedError("invalid")
            if time > published + MAX_AHEAD_MS:
                raise RejectedError("future")
            return self.follow(fix, is_dated_by_header)
        except RejectedError:
            if self.rejected_at == time:
                return None
            self.rejected_at = time
            raise

    def follow(self, fix: Fix, is_dated_by_header: bool) -> Movement | None:
        time, last, doubted = fix[0], self.last, self.doubted
        if last is None:
            return self.start_at(fix)
        if time == last[0] or (doubted and time == doubted[0]):
            return None
        if time < last[0]:
            raise RejectedError("older")
        if time - last[0] > MAX_GAP_MS:
            return self.start_at(fix)
        if is_dated_by_header and self.is_not_renewed(fix, last):
            self.repeated_at = max(self.repeated_at, time)
            return None
        leg = leg_between(last, fix)
        speed = mph(leg)
        if doubted and doubted[0] < time and mph(leg_between(doubted, fix)) < min(speed, MAX_MPH):
            return self.start_at(fix)
        if speed < MAX_MPH:
            return self.move_to(fix, leg)
        if not doubted or doubted[0] < time:
            self.doubted = fix
        raise RejectedError("too_fast")

    def is_not_renewed(self, fix: Fix, last: Fix) -> bool:
        latest = self.doubted or last
        poll = fix[0] - max(self.repeated_at, latest[0])
        return fix[1:] == latest[1:] and fix[0] - last[0] + 2 * poll <= MAX_GAP_MS

    def start_at(self, fix: Fix) -> Movement:
        self.last, self.doubted, self.repeated_at = fix, None, 0
        self.is_still, self.stretches = False, []
        return None, None, None

    def move_to(self, fix: Fix, leg: Leg) -> Movement:
        meters, seconds = leg[0], leg[1] / 1000
        before = self.span()
        if self.stretches and self.stretches[0][1] < SHORTEST_STRETCH_MS:
            self.stretches[0] = (self.stretches[0][0] + meters, self.stretches[0][1] + leg[1])
        else:
            self.stretches.insert(0, leg)
        span = self.span()
        reach = FIX_ERROR_METERS + ACCELERATION * seconds * seconds / 2
        if (self.is_still and meters > reach) or (
            before and span and is_surge(before, span, leg[1])
        ):
            self.start_at(fix)
            return None, meters, seconds
        self.last, self.doubted, self.repeated_at, self.is_still = fix, None, 0, meters == 0
        return mph(span) if span else None, meters, seconds

    def span(self) -> Leg | None:
        meters, millis = 0.0, 0
        for index, stretch in enumerate(self.stretches):
            meters, millis = meters + stretch[0], millis + stretch[1]
            if millis >= SPEED_SPAN_MS:
                del self.stretches[index + 1 :]
                return meters, millis
        return None
