"""The paper's claims, each judged from the code or from the stored records.

A difference counts if every seed shows it, and its mean is over twice its standard error. Long
runs, in the record `claims`, replace the short ones.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import ubsn
from ubsn.book import layers
from ubsn.book.results import PEERS, gain, has_record, record

CLAIMS = (
    "J-invariance need not hold at every layer",
    "Randomized PD improves on plain PD",
    "U-BSN denoises better than earlier blind-spot networks",
    "U-BSN costs the least of its class",
    "A constant width concentrates the network on nearby features",
    "The extra layers add capacity for fine detail",
    "A decoder of 1x1 convolutions is cheap, and stays blind",
)
LONG_RUNS = '<a href="claims.md#the-long-comparison">The long comparison</a>'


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
    pd_gain, quality, width, extra = _long_runs() if has_record("claims") else _short_runs()
    frame = pd.DataFrame([certificate, pd_gain, quality, _cost(), width, extra, decoder])
    frame.insert(0, "claim", [f"{number}. {claim}" for number, claim in enumerate(CLAIMS, 1)])
    return frame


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


def _spread(gains: ArrayLike, unit: str = "dB") -> str:
    by_seed, (seeds, photographs) = _summary(gains)
    errors = f"\N{PLUS-MINUS SIGN}{seeds:.2f} over {len(by_seed)} seeds"
    if photographs:
        errors += f", \N{PLUS-MINUS SIGN}{photographs:.2f} over photographs"
    return f"{by_seed.mean():+.2f} {unit} ({errors})"


def _with_and_without_r3(without: ArrayLike, refined: ArrayLike, conditions: str) -> Finding:
    verdict = judge(without)
    if judge(refined) != verdict:
        verdict = f"{verdict} without R3; with R3, {judge(refined)}"
    return Finding(verdict, f"{conditions}: {_spread(without)}, and with R3 {_spread(refined)}.")


def _cost() -> Finding:
    macs = {name: ubsn.profile(name, steps=0)["macs"] / 1e9 for name in PEERS}
    listed = ", ".join(f"{name} {count:.0f}" for name, count in macs.items())
    return Finding(
        _holds(macs["ubsn"] == min(macs.values())),
        f'By <a href="efficiency.md#counting">GMACs a pass</a>, at full size: {listed}.',
    )


def _short_runs() -> list[Finding]:
    """Claims 2, 3, 5 and 6, as far as runs of 600 steps can speak to them."""
    scores = record("peers").set_index("network")[["psnr", "psnr_r3"]].max(axis=1)
    listed = ", ".join(f"{name} {score:.1f} dB" for name, score in scores.items())
    return [
        _with_and_without_r3(
            gain("randomized PD", "plain PD"),
            gain("randomized PD, with R3", "plain PD, with R3"),
            'In <a href="additions.md#what-mattered">short runs</a> of a narrow network only',
        ),
        Finding(
            "untested",
            'One seed of <a href="erf.md#four-networks-side-by-side">narrow networks</a> after 600 '
            f"steps cannot decide it. With R3 where it helps: {listed}.",
        ),
        Finding("untested", f"{LONG_RUNS}, which has a doubling width, has not been run."),
        Finding("untested", f"{LONG_RUNS}, which leaves them out in one arm, has not been run."),
    ]


def _long_runs() -> list[Finding]:
    """Claims 2, 3, 5 and 6, from the study `claims`."""
    runs = dict(list(record("claims").groupby("variant")))

    def lead(measure: str, other: str) -> np.ndarray:
        """U-BSN's, as `(seeds, photographs)`."""
        theirs = np.stack(runs[other][measure])
        return np.stack(runs["ubsn"][measure])[: len(theirs)] - theirs

    def scored(other: str, conditions: str) -> Finding:
        gains = lead("psnr", other), lead("psnr_r3", other)
        return _with_and_without_r3(*gains, f"{LONG_RUNS} of narrow networks, {conditions}")

    best = max(PEERS[1:], key=lambda name: np.stack(runs[name].psnr_r3).mean())
    near = lead("near", "doubling width")
    concentration = f"{LONG_RUNS}: the ERF's share near the pixel is {_spread(near, 'points')}."
    return [
        scored("plain PD", "at equal steps"),
        scored(best, f"at equal time, against the best peer, {best}"),
        Finding(judge(near), concentration),
        scored("no extra layers", "at equal steps"),
    ]
