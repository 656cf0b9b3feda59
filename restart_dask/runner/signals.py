"""Taking over signals for a while."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager


@contextmanager
def handling(names: Sequence[str], handler: Callable[[int], None]) -> Iterator[None]:
    """One that is ignored, as under `nohup`, stays so. Only the main thread gets signals."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (each for each in signal.Signals if each.name in names):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    before = signal.signal(number, lambda got, _: handler(got))
                    stack.callback(signal.signal, number, before)
        yield
