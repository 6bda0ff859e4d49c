"""The paper's claims, each judged from the code or from the stored records.

A difference counts if every seed shows it, and its mean is over twice its standard error.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import ubsn
from ubsn.book import layers
from ubsn.book.results import PEERS, record

CLAIMS = (
    "J-invariance need not hold at every layer",
    "Randomized PD improves on plain PD",
    "U-BSN denoises better than earlier blind-spot networks",
    "U-BSN costs the least of its class",
    "A constant width concentrates the network on nearby features",
    "The extra layers add capacity for fine detail",
    "A decoder of 1x1 convolutions is cheap, and stays blind",
)
COMPARISONS = "claim-pd", "claim-peers", "claim-width", "claim-extra"
"""The studies behind claims 2, 3, 5 and 6."""
LONG_RUNS = '<a href="claims.md#the-long-comparisons">The long comparison</a>'


class Finding(NamedTuple):
    verdict: str
    evidence: str
    """HTML, with the conditions and a link."""


def table() -> pd.DataFrame:
    report = ubsn.certify(ubsn.UBSN(width=2))
    blind = report.blind and report.proved
    share = layers.decoder_share(layers.table(ubsn.UBSN()))
    certificate = Finding(
        _holds(blind),
        '<a href="architecture.md#is-it-really-blind">The certificate</a> proves that U-BSN is '
        'blind. So is <a href="principles.md#build-your-own">a new network</a> built by its rules.',
    )
    decoder = Finding(
        _holds(blind and share < 0.25),
        f'With the head it takes {share:.0%} of <a href="architecture.md#the-full-network">the '
        "MACs</a>, and the certificate covers it.",
    )
    pd_gain, quality, width, extra = map(_compared, COMPARISONS)
    frame = pd.DataFrame([certificate, pd_gain, quality, _cost(), width, extra, decoder])
    frame.insert(0, "claim", [f"{number}. {claim}" for number, claim in enumerate(CLAIMS, 1)])
    return frame


def leads(study: str, measure: str) -> dict[str, np.ndarray]:
    """U-BSN's lead over each other network of a comparison, as `(seeds, photographs)`."""
    runs = {name: np.stack(rows[measure]) for name, rows in record(study).groupby("variant")}
    ours = runs.pop("ubsn")
    return {name: ours - theirs for name, theirs in runs.items()}


def judge(gains: ArrayLike) -> str:
    """The verdict on a difference that should be positive.

    It has a value for each seed, or a row for each seed with a value for each photograph.
    """
    by_seed, errors = _summary(gains)
    if abs(by_seed.mean()) > 2 * np.hypot(*errors):
        if by_seed.min() > 0:
            return "reproduced"
        if by_seed.max() < 0:
            return "differs"
    return "too small to measure here"


def _summary(gains: ArrayLike) -> tuple[pd.Series, np.ndarray]:
    """Each seed's mean, and the standard errors of the whole mean over seeds and photographs."""
    frame = pd.DataFrame(gains)
    return frame.mean(axis=1), np.nan_to_num([frame.mean(axis=axis).sem() for axis in (1, 0)])


def _holds(true: bool) -> str:
    return "reproduced" if true else "differs"


def _spread(gains: ArrayLike, unit: str) -> str:
    by_seed, (seeds, photographs) = _summary(gains)
    errors = f"\N{PLUS-MINUS SIGN}{seeds:.2f} over {len(by_seed)} seeds"
    if photographs:
        errors += f", \N{PLUS-MINUS SIGN}{photographs:.2f} over photographs"
    return f"{by_seed.mean():+z.2f} {unit} ({errors})"


def _cost() -> Finding:
    timed = record("costs").set_index("network").loc[list(PEERS)]
    measures = {
        '<a href="efficiency.md#counting">GMACs a pass</a>': timed.macs / 1e9,
        '<a href="efficiency.md#timing">Seconds an update</a>': timed.seconds_per_update,
        "Its memory in GB": timed.memory_bytes / 1e9,
    }
    listed = (
        f"{title}: {', '.join(f'{name} {cost:.3g}' for name, cost in costs.items())}."
        for title, costs in measures.items()
    )
    least = all(costs.idxmin() == "ubsn" for costs in measures.values())
    return Finding(_holds(least), f"At full size, on {timed.hardware['ubsn']}. {' '.join(listed)}")


def _compared(study: str) -> Finding:
    budget = "time" if study == "claim-peers" else "steps"
    conditions = f"{LONG_RUNS} of narrow networks, at equal {budget}"
    if study == "claim-width":
        near = _against_the_best(study, "near", "points of the ERF near the pixel")
        return Finding(near.verdict, f"{conditions}: {near.evidence}.")
    without, refined = (_against_the_best(study, measure) for measure in ("psnr", "psnr_r3"))
    verdict = without.verdict
    if refined.verdict != verdict:
        verdict = f"{verdict} without R3; with R3, {refined.verdict}"
    return Finding(verdict, f"{conditions}: {without.evidence}, and with R3 {refined.evidence}.")


def _against_the_best(study: str, measure: str, unit: str = "dB") -> Finding:
    """Of several other networks, the one that does best by this measure counts."""
    other, lead = min(leads(study, measure).items(), key=lambda item: item[1].mean())
    return Finding(judge(lead), f"{_spread(lead, unit)} against {other}")
