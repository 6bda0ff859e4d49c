"""Denoising files and folders so that nothing is lost and one bad file stops no other.

While the network works on one file, the next is decoded and the last is encoded. A file too
large for that streams from its input to its output, a few planes at a time.
"""

import errno
import logging
import math
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ubsn import __version__, checkpoint, formats
from ubsn.denoising.arrays import STRONGEST, denoise_planes
from ubsn.denoising.comparison import Comparison
from ubsn.denoising.finished import Finished, digest
from ubsn.denoising.plan import plan
from ubsn.errors import describe, require
from ubsn.files import atomic, check_vacant, check_writable, identities, remove_drafts
from ubsn.formats import Stack
from ubsn.formats.picture import Results
from ubsn.networks.model import Denoiser

log = logging.getLogger(__name__)
WHOLE = 2**27
"""Files of up to so many bytes of pixels are held whole."""
FULL = errno.ENOSPC, errno.EDQUOT
LOG_SECONDS = 30


@dataclass(frozen=True)
class Options:
    seed: int = 0
    strength: float = 1.0
    as_float: bool = False
    overwrite: bool = False
    compare: bool = False

    def __post_init__(self) -> None:
        require(0 <= self.strength <= STRONGEST, f"strength must be from 0 to {STRONGEST}")


@dataclass
class Job:
    """A file that has passed its checks."""

    picture: formats.Picture
    targets: list[Path]
    """The result, and the comparison if there is to be one."""
    origin: str
    """All that the result depends on."""
    stacks: list[Stack]
    streamed: bool
    comparison: Comparison | None


class Batch:
    def __init__(self, inputs: Sequence[Path], output: Path, options: Options) -> None:
        self._options = options
        self._plan = plan(inputs, output, options.as_float)
        self._finished = Finished(self._plan.folder) if self._plan.folder else None
        self._inputs = identities(self._plan.targets)
        self._claimed: set[Path] = set()
        self._written = identities([])
        self._failures = self._done_before = 0
        remove_drafts(path for file in self._plan.targets for path in self._targets(file))

    def run(self, model: Denoiser) -> int:
        """Returns how many inputs failed. Each is logged with the reason. A full disk raises."""
        self._model, options = model, self._options
        fingerprint = checkpoint.fingerprint(model) if self._finished else ""
        self._recipe = repr(
            (__version__, fingerprint, options.seed, options.strength, options.as_float)
        )
        with _bar(len(self._plan.targets)) as self._bar:
            for problem in self._plan.left_out.problems:
                self._fail(problem)
            with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
                self._run(reader, writer)
        if self._plan.left_out.passed:
            log.warning(f"ubsn: {self._plan.left_out.summary()}")
        if self._finished and (self._failures or self._done_before):
            counts = f"{self._done_before} done already, {self._failures} failed"
            new = len(self._plan.targets) + len(self._plan.left_out.problems)
            log.info(f"ubsn: {new - self._failures - self._done_before} denoised, {counts}")
        return self._failures

    def _run(self, reader: ThreadPoolExecutor, writer: ThreadPoolExecutor) -> None:
        sources = list(self._plan.targets)
        opening = [reader.submit(self._open, source) for source in sources[:1]]
        writing: dict[Path, Future[list[str]]] = {}
        for number, source in enumerate(sources, 1):
            self._bar.set_description_str(source.name, refresh=False)
            opening += [reader.submit(self._open, ahead) for ahead in sources[number : number + 1]]
            with self._blaming(source):
                job = opening.pop(0).result()
                if job is None:
                    self._done_before += 1
                elif job.streamed:
                    self._collect(writing)
                    self._report(source, self._write(job, self._results(job)))
                else:
                    results = [list(planes) for planes in self._results(job)]
                    self._collect(writing)
                    writing[source] = writer.submit(self._write, replace(job, stacks=[]), results)
                    del results
                del job
            self._bar.update(number - self._bar.n)
        self._collect(writing)

    def _targets(self, source: Path) -> list[Path]:
        target = self._plan.targets[source]
        comparison = target.with_name(f"{target.name}.compare.png")
        return [target, comparison] if self._options.compare else [target]

    def _open(self, source: Path) -> Job | None:
        """Check all that can be known before the work. Gives nothing if it has been done."""
        options, targets = self._options, self._targets(source)
        picture = formats.picture(source)
        formats.check(picture, targets[0], options.as_float)
        for path in targets:
            require(path not in self._claimed, f"{path} is another input's output")
            self._claimed.add(path)
        origin = f"{self._recipe} {digest(source)}" if self._finished else ""
        pending = [path for path in targets if not self._is_done(path, origin)]
        if not pending:
            return None
        self._check_vacant(pending)
        values = [math.prod(stack.shape) for stack in picture.stacks]
        size = 4 * sum(values) if options.as_float else source.stat().st_size
        check_writable(targets[0], size)
        held = sum(n * s.dtype.itemsize for n, s in zip(values, picture.stacks, strict=True))
        streamed = held > WHOLE
        stacks = picture.stacks if streamed else [stack.loaded() for stack in picture.stacks]
        comparison = Comparison(picture) if options.compare else None
        return Job(picture, targets, origin, stacks, streamed, comparison)

    def _is_done(self, path: Path, origin: str) -> bool:
        if self._options.overwrite or not self._finished:
            return False
        return self._finished.includes(path, origin)

    def _check_vacant(self, paths: list[Path]) -> None:
        for path in paths:
            require(not identities([path]) & self._written, f"{path} is another input's output")
            check_vacant(path, self._options.overwrite, self._inputs)

    def _results(self, job: Job) -> Iterator[Iterator[np.ndarray]]:
        options = self._options
        total = sum(math.prod(stack.shape[:3]) for stack in job.stacks)
        end = self._bar.n + 0.99  # The rest is the writing.

        def advance(pixels: int) -> None:
            self._bar.update(min(pixels / total, end - self._bar.n))

        for number, stack in enumerate(job.stacks):
            planes = denoise_planes(
                stack,
                self._model,
                options.seed,
                strength=options.strength,
                alpha=stack.alpha,
                ordered=stack.ordered,
                dtype=np.float32 if options.as_float else None,
                progress=advance,
            )
            yield job.comparison.watch(stack, planes) if job.comparison and not number else planes

    def _write(self, job: Job, results: Results) -> list[str]:
        """Returns the names of what the input held and the output does not."""
        with self._writing(job.targets[0], job.origin) as draft:
            lost = formats.write(job.picture, results, draft, self._options.as_float)
        if job.comparison:
            with self._writing(job.targets[1], job.origin) as draft:
                job.comparison.save(draft)
        return lost

    @contextmanager
    def _writing(self, path: Path, origin: str) -> Iterator[Path]:
        with atomic(path) as draft:
            yield draft
            if not self._is_done(path, origin):
                self._check_vacant([path])  # A file may have come since, or differ only in case.
            if self._finished:  # Noted first, so that no output is ever there without its note.
                self._finished.add(draft, origin)
        self._written |= identities([path])

    def _collect(self, writing: dict[Path, Future[list[str]]]) -> None:
        while writing:
            source, written = writing.popitem()
            with self._blaming(source):
                self._report(source, written.result())

    def _report(self, source: Path, lost: list[str]) -> None:
        if lost:
            self._say(logging.WARNING, f"{source}: the result is without {'; '.join(lost)}")

    @contextmanager
    def _blaming(self, source: Path) -> Iterator[None]:
        """Count any error against one file. Codecs and devices have no common exception."""
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError) and error.errno in FULL:
                raise
            text = describe(error)
            self._fail(text if text.startswith(f"{source}: ") else f"{source}: {text}")

    def _fail(self, message: str) -> None:
        self._say(logging.ERROR, message)
        self._failures += 1

    def _say(self, level: int, message: str) -> None:
        if sys.stderr.isatty():
            self._bar.clear()
        log.log(level, f"ubsn: {message}")


def _bar(files: int) -> tqdm:
    """In a log file it is drawn seldom, and not at all for a short job."""
    layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining} {desc}"
    seconds = 0.5 if sys.stderr.isatty() else LOG_SECONDS
    return tqdm(total=files, bar_format=layout, delay=seconds, mininterval=seconds, miniters=0)
