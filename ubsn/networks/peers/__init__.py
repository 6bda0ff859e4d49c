"""AP-BSN, PUCA and LG-BPN in their SIDD configurations, for comparison with U-BSN.

At the default width each has the parameter count of its official model. Each has its own
pixel-shuffle downsampling (PD), which the caller passes in. A bare call has none.
"""

from ubsn.networks.peers.apbsn import APBSN, APBSN_PASSES
from ubsn.networks.peers.lgbpn import LGBPN, LGBPN_PASSES
from ubsn.networks.peers.puca import PUCA, PUCA_PASSES

PEERS = {
    "ap-bsn": (APBSN, APBSN_PASSES),
    "puca": (PUCA, PUCA_PASSES),
    "lg-bpn": (LGBPN, LGBPN_PASSES),
}
