"""How many threads to use, and settings of the whole process that they have to share."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from typing import cast

from threadpoolctl import ThreadpoolController


@cache
def available_cores() -> int:
    """The cores that this process may use, within any affinity mask or container quota."""
    from joblib import cpu_count

    return int(cpu_count())


class _SharedLimit:
    """The limit is the whole process's, so the first to enter sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit.enter_context(_controller().limit(limits=1, user_api="blas"))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.close()


_ONE_THREAD = _SharedLimit()


def single_threaded_blas() -> AbstractContextManager[object]:
    """Our matrices are small, and a sum's rounding must not depend on the number of threads."""
    return _ONE_THREAD


@contextmanager
def warnings_ignored() -> Iterator[None]:
    """For this thread alone.

    `warnings.catch_warnings` swaps the filters of the whole process, so threads that overlap can
    leave its filter in place for good. This one matches nothing outside the block.
    """
    thread: int | None = threading.get_ident()

    class Matcher(type):
        def __subclasscheck__(cls, _: type) -> bool:
            return threading.get_ident() == thread

    category = Matcher("RaisedHere", (Warning,), {})
    warnings.simplefilter("ignore", cast(type[Warning], category))
    try:
        yield
    finally:
        thread = None
        with suppress(ValueError):
            cast(list, warnings.filters).remove(("ignore", None, category, None, 0))


@cache
def _controller() -> ThreadpoolController:
    # Finding the libraries takes longer than a small fit. SciPy's, which numba calls, is separate
    # from NumPy's and has to be loaded first.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()
