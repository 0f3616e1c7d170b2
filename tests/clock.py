from hunter.support.clock import Clock


class LoopClock(Clock):
    """Wall time that follows the event loop, which may be a virtual one. Change `epoch` to jump."""

    def __init__(self, epoch=1_800_000_000.0):
        self.epoch = epoch

    def now(self):
        return self.epoch + self.monotonic()
