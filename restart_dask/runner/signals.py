"""Taking over signals for a while."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager


@contextmanager
def handling(
    names: Sequence[str], handler: Callable[[int], None], *, always: int | None = None
) -> Iterator[None]:
    """But for `always`, one that is ignored, as under `nohup`, stays so.

    Only the main thread gets signals.
    """
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (each for each in signal.Signals if each.name in names):
                before = signal.getsignal(number)
                if before is not None and (before != signal.SIG_IGN or number == always):
                    signal.signal(number, lambda got, _: handler(got))
                    stack.callback(signal.signal, number, before)
        yield
