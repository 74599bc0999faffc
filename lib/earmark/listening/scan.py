"""What `earmark scan` does: scan the recordings that are new or changed, and bring the outputs up to date."""

import functools
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from earmark.data.findings import Findings
from earmark.data.names import name_audio
from earmark.errors import UnreadableAudio
from earmark.execution.executor import Executor, results_of
from earmark.execution.local import LocalExecutor
from earmark.listening.agreement import say_agreement
from earmark.listening.outputs import Destinations, Outputs
from earmark.listening.store import ScanStore
from earmark.listening.tag import name_unreadable
from earmark.listening.work import Scanned, Settings, Task, can_share_threads, draw_timeline, scan_recording
from earmark.messages import counted, duration, say
from earmark.tagging.batching import threads
from earmark.tagging.many import MANY_FILES, is_small

PROGRESS_SECONDS = 15  # in lines, since a long recording has a bar of its own


def scan_files(
    settings: Settings, audio: Sequence[Path], to: Destinations, jobs: int | None = None, scheduler: str | None = None
) -> bool:
    """Gives whether every file could be read."""
    sources = {name: replace(source, path=source.path.absolute()) for name, source in name_audio(audio).items()}
    store = ScanStore(settings, sources)
    outputs = Outputs(to, store, audio, settings.model)
    scan = _Scan(settings, store, outputs, printed=not to.events)
    if scan.new or outputs.timelines:
        if len(scan.new) < len(sources):
            say(f"Skipping {counted(len(sources) - len(scan.new), 'recording')} scanned before")
        with _executor(scheduler, jobs, len(sources), [settings.model, *audio]) as executor:
            scan.scan_new(executor)
            scan.draw_timelines(executor)
    if found := {name: findings for name in sources if (findings := scan.found.get(name))}:
        outputs.write_whole_scan(found)
        events = sum(len(findings.events) for findings in found.values())
        total = f"{counted(events, 'event')} in {counted(len(found), 'recording')}"
        print(f"Wrote {to.events}: {total}" if to.events else f"Found {total}")
    if settings.fast and (new := [task.source for task in scan.new if task.name in scan.found]):
        say_agreement(settings.model, new)
    return not scan.unreadable


@contextmanager
def _executor(scheduler: str | None, jobs: int | None, recordings: int, inputs: Sequence[Path]) -> Iterator[Executor]:
    executor: Executor
    if scheduler:
        from earmark.execution.cluster import DaskExecutor

        # A folder stands for its files, or a season's names would all be looked up on every worker.
        places = {path if path.is_dir() else path.absolute().parent for path in inputs if path.exists()}
        executor = DaskExecutor(scheduler, jobs, sorted(places))
    else:
        executor = LocalExecutor(min(jobs or 1, recordings))
    try:
        yield executor
    except KeyboardInterrupt:
        say("Stopped. Run the same command again to resume.")
        raise
    finally:
        executor.stop()


class _Scan:
    """Begins with what the store has. Events are `printed` in the recordings' order, whichever finishes first."""

    def __init__(self, settings: Settings, store: ScanStore, outputs: Outputs, printed: bool) -> None:
        self.settings, self.store, self.outputs = settings, store, outputs
        self.found: dict[str, Findings] = {}
        self.unreadable: set[str] = set()
        self.unprinted = deque(store.sources if printed else ())
        for name in store.sources:
            if scanned := store.load(name):
                self._take(name, scanned)
        self.new = [Task(name, source) for name, source in store.sources.items() if name not in self.found]

    def _take(self, name: str, scanned: Scanned) -> None:
        self.found[name] = scanned.findings._replace(curves=())
        self.outputs.write_tables(name, scanned)
        self._print()

    def _print(self) -> None:
        while self.unprinted and (self.unprinted[0] in self.found or self.unprinted[0] in self.unreadable):
            name = self.unprinted.popleft()
            for event in self.found[name].events if name in self.found else ():
                print(f"{name}: {event.start:.2f} to {event.end:.2f} s, {event.tag} {event.score:.3f}")

    def _each[Result](
        self, results: Iterable[tuple[Task, Result | UnreadableAudio]], total: int, did: str
    ) -> Iterator[tuple[str, Result]]:
        began = said = time.monotonic()
        for count, (task, result) in enumerate(results, 1):
            if isinstance(result, UnreadableAudio):
                name_unreadable(task.name, result)
                self.unreadable.add(task.name)
                self._print()
            else:
                yield task.name, result
            if (now := time.monotonic()) - said > PROGRESS_SECONDS and count < total:
                said, left = now, (now - began) * (total / count - 1)
                say(f"{did} {count:,} of {total:,} recordings, about {duration(left)} left")

    def _scans[Result](self, executor: Executor, work: Callable[[Task], Result]) -> Iterator[tuple[Task, Result]]:
        """Many small files go side by side, on threads."""
        is_alone = isinstance(executor, LocalExecutor) and executor.capacity() == 1
        small = {task.name: task for task in self.new if is_alone and is_small(task.source)}
        if len(small) < MANY_FILES or not can_share_threads(self.settings):
            small = {}
        if small:
            yield from results_of(work, [*small.values()], functools.cache(lambda: threads() + 1))
        yield from executor.map(work, [task for task in self.new if task.name not in small])

    def scan_new(self, executor: Executor) -> None:
        work = functools.partial(scan_recording, self.settings)
        for name, scanned in self._each(self._scans(executor, work), len(self.new), "Scanned"):
            self.store.save(name, scanned)
            self._take(name, scanned)

    def draw_timelines(self, executor: Executor) -> None:
        names = [name for name in self.outputs.timelines if name in self.found]
        tasks = [Task(name, self.store.sources[name], self.store.whole(name)) for name in names]
        for name, picture in self._each(executor.map(draw_timeline, tasks), len(tasks), "Drew"):
            self.outputs.write_timeline(name, picture)
