"""The number of pods for a server's load. No I/O."""

import math
from dataclasses import dataclass, field

from toolfleet_api.fields import seconds
from toolfleet_api.server import Autoscale

HANDOVER = 3  # seconds in which the Service learns of the activator before the last pod goes, or the reverse


@dataclass
class Scaler:
    needed_at: dict[int, float] = field(default_factory=dict)  # for a number of pods, when it was last needed
    drowsy_since: float | None = None

    def replicas(self, scale: Autoscale, current: int, in_flight: int, last_call: float | None, now: float) -> int:
        """Up at once, and down after `idleAfter`. `last_call` is when a pod was last needed at all."""
        if not self.needed_at:
            self.needed_at[current] = now
        self.needed_at[min(math.ceil(in_flight / scale.target_in_flight), scale.max)] = now
        if last_call is not None:
            self.needed_at[1] = max(last_call, self.needed_at.get(1, last_call))
        window = seconds(scale.idle_after)
        needed = max(count for count, at in self.needed_at.items() if now - at <= window)
        count = min(max(needed, scale.min), scale.max)
        if count or not current:
            self.drowsy_since = None
            return count
        self.drowsy_since = self.drowsy_since or now
        return int(now - self.drowsy_since < HANDOVER)
