"""A progress bar for terminals and notebooks, which quick jobs never show."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

DELAY_SECONDS = 0.3
REFRESH_SECONDS = 0.1


@contextmanager
def progress_bar(
    description: str, total: float, enabled: bool = True
) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances the bar by its argument."""
    started = time.monotonic()
    due, done, bar = started + DELAY_SECONDS, 0.0, None

    def advance(amount: float = 1) -> None:
        nonlocal due, done, bar
        done += amount
        if enabled and (time.monotonic() >= due or (bar and done >= total)):
            bar = bar or stack.enter_context(_bar(description, total, started))
            bar.update(bar.task_ids[0], completed=done, refresh=True)
            due = time.monotonic() + REFRESH_SECONDS

    with ExitStack() as stack:
        yield advance


def _bar(description: str, total: float, started: float) -> Progress:
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task(description, total=total)
    bar.tasks[0].start_time = started
    return bar
