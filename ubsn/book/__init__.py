"""What the book's chapters import: their data, the stored results, and captioned output.

It needs the `notebook` extra. Nothing else in the package imports it.
"""

from ubsn.book.data import folder, images, most_contrast, pairs, scratch, source
from ubsn.book.results import (
    PROTOCOL,
    gain,
    has_record,
    in_training,
    narrow,
    readable_speed,
    record,
    stored_fields,
)
from ubsn.book.scores import best_blur, log_of, noisy_score, score, share_within
from ubsn.book.show import begin, figure, say, table, terminal

__all__ = [
    "PROTOCOL",
    "begin",
    "best_blur",
    "figure",
    "folder",
    "gain",
    "has_record",
    "images",
    "in_training",
    "log_of",
    "most_contrast",
    "narrow",
    "noisy_score",
    "pairs",
    "readable_speed",
    "record",
    "say",
    "score",
    "scratch",
    "share_within",
    "source",
    "stored_fields",
    "table",
    "terminal",
]
