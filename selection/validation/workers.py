"""Run folds here or on joblib's workers, which may be a Dask cluster's."""

from collections.abc import Callable
from concurrent.futures import BrokenExecutor

from bambi_horseshoe.threads import available_cores, single_threaded_blas

from ..plan import Advance, ignore, scaled

# A task takes its number, the cores that it may use, and where to report its progress.
type Task[T] = Callable[[int, int, Advance], T]


def run_tasks[T](task: Task[T], count: int, n_jobs: int | None, advance: Advance) -> list[T]:
    if count == 1:
        return [task(0, 1, advance)]
    import joblib

    if joblib.effective_n_jobs(n_jobs) == 1:
        share = scaled(advance, 1 / count)
        return [task(index, available_cores(), share) for index in range(count)]
    done = []
    calls = (joblib.delayed(_on_worker)(task, index) for index in range(count))
    try:
        for result in joblib.Parallel(n_jobs, return_as="generator")(calls):
            done.append(result)
            advance(1 / count)
    except BrokenExecutor as error:
        raise RuntimeError(
            "A worker process died, most often because the system ran out of memory and killed "
            "it. Run again with a lower n_jobs, or without it."
        ) from error
    return done


def _on_worker[T](task: Task[T], index: int) -> T:
    with single_threaded_blas():
        return task(index, 1, ignore)
