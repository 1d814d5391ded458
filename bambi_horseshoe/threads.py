"""How many threads to use, and keeping BLAS from adding its own to them."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def available_cores() -> int:
    """The cores that this process may use, within any affinity mask or container quota."""
    from joblib import cpu_count

    return int(cpu_count())


def single_threaded_blas() -> AbstractContextManager[object]:
    """Our matrices are small, and a sum's rounding must not depend on the number of threads."""
    return _controller().limit(limits=1, user_api="blas")


@cache
def _controller() -> ThreadpoolController:
    # Finding the libraries takes longer than a small fit. SciPy's, which numba calls, is separate
    # from NumPy's and has to be loaded first.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()
