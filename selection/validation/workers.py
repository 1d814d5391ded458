"""Run folds here or on joblib's workers, which may be a Dask cluster's."""

from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor

from bambi_horseshoe.threads import available_cores, single_threaded_blas

from ..plan import Advance, ignore, scaled

# A task takes the cores that it may use, and where to report its progress.
type Task[T] = Callable[[int, Advance], T]


def run_tasks[T](tasks: Sequence[Task[T]], n_jobs: int | None, advance: Advance) -> list[T]:
    import joblib

    count = len(tasks)
    if count == 1 or joblib.effective_n_jobs(n_jobs) == 1:
        return [task(available_cores(), scaled(advance, 1 / count)) for task in tasks]
    done = []
    calls = (joblib.delayed(_on_worker)(task) for task in tasks)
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


def _on_worker[T](task: Task[T]) -> T:
    with single_threaded_blas():
        return task(1, ignore)
