"""The command line's entry and its error handling. Nothing slow is imported before a job runs."""

import ctypes
import logging
import os
import platform
import signal
import sys
from collections.abc import Sequence

from ubsn.cli.grammar import parser
from ubsn.errors import InputError, describe, out_of_memory

RESUMING = "denoise", "train", "distill", "download"
M_ARENA_MAX = -8


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 0 on success, 1 for a skipped file or a leak, 2 for an error and 130 for Ctrl-C."""
    options = parser().parse_args(arguments)
    _tune_memory()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("ubsn").setLevel("INFO" if os.environ.get("RANK", "0") == "0" else "ERROR")
    for decoder in ("tifffile", "imagecodecs"):  # They log what they then raise.
        logging.getLogger(decoder).setLevel("CRITICAL")
    # Being told to end is Ctrl-C by another name, and leaves no draft behind.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        from ubsn.cli import commands

        return getattr(commands, options.command)(options) or 0
    except Exception as error:
        if not (isinstance(error, InputError | OSError) or out_of_memory(error)):
            raise
        print(f"ubsn: {describe(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        advice = "; the same command resumes" if options.command in RESUMING else ""
        print(f"ubsn: stopped{advice}", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, before)


def _tune_memory() -> None:
    """For this process alone, which is why the library leaves it to the command line."""
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        # Read when PyTorch first allocates: large tensors then cost far fewer page faults.
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
        # One heap for all threads. Each would keep its own at the largest size that it ever had.
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
