"""Functions whose tries behave as a script says. Workers import them from here."""

import os
import threading
import time
from collections import Counter
from pathlib import Path

HANG = 60


class Script:
    """A function whose nth try of a key does the nth step: sleep, "hang", or sleep and raise."""

    def __init__(self, **steps):
        self.steps, self.tries = steps, Counter()
        self.over, self._lock = threading.Event(), threading.Lock()

    def step(self, key):
        with self._lock:
            number = self.tries[key]
            self.tries[key] += 1
        steps = self.steps.get(key, ())
        step = steps[number] if number < len(steps) else 0.01
        seconds, error = step if isinstance(step, tuple) else (step, None)
        return number + 1, HANG if seconds == "hang" else seconds, error

    def __call__(self, key):
        number, seconds, error = self.step(key)
        self.over.wait(seconds)
        if error is not None:
            raise error
        return number


def is_first(folder, key):
    """Whether this is the first try of a key, in any process."""
    try:
        os.close(os.open(Path(folder, str(key)), os.O_CREAT | os.O_EXCL))
    except FileExistsError:
        return False
    return True


def hang_at_first(folder, key):
    if is_first(folder, key):
        time.sleep(HANG)
