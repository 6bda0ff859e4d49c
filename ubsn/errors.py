"""The one exception that the command line shows as a single line."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file, an array or a setting cannot be used; the message names the cause."""


def require(condition: object, message: str) -> None:
    """Raise `InputError(message)` unless the condition holds."""
    if not condition:
        raise InputError(message)


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Blame whatever a decoder raises on the file. Decoders have no common exception."""
    try:
        yield
    except Exception as error:
        text = describe(error)
        raise InputError(text if text.startswith(f"{name}: ") else f"{name}: {text}") from error


def out_of_memory(error: BaseException) -> bool:
    """PyTorch reports it as a `RuntimeError`, in words that depend on the device."""
    signs = "out of memory", "can't allocate memory", "not enough memory", "bad_alloc"
    said = isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
    return said or isinstance(error, MemoryError)


def describe(error: BaseException) -> str:
    """In one line."""
    if out_of_memory(error):
        return "out of memory"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return (str(error).strip() or type(error).__name__).splitlines()[0]
