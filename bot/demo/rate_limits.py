"""Slack's published rate limits, at their strictest: no allowance beyond the tier."""

import math
from collections import defaultdict, deque

_PER_MINUTE = {"chat.update": 50, "conversations.open": 50, "chat.postMessage": 300}
_TIER_4 = 100
# One post a second in each channel, with short bursts.
_POSTS, _POSTS_WINDOW_S = 5, 5.0


class RateLimits:
    def __init__(self) -> None:
        self._calls: dict[tuple[str, str], deque[float]] = defaultdict(deque)

    def take(self, method: str, channel: str, now: float) -> int:
        """Count the call and return 0, or return the seconds to wait."""
        windows = [(self._calls[method, "*"], _PER_MINUTE.get(method, _TIER_4), 60.0)]
        if method in ("chat.postMessage", "webhook"):
            windows.append((self._calls[method, channel], _POSTS, _POSTS_WINDOW_S))
        wait_s = 0.0
        for calls, limit, window_s in windows:
            while calls and calls[0] + window_s <= now:
                calls.popleft()
            if len(calls) >= limit:
                wait_s = max(wait_s, calls[0] + window_s - now)
        if not wait_s:
            for calls, _, _ in windows:
                calls.append(now)
        return math.ceil(wait_s)
