"""The time and the peak memory of a whole Python process."""

import subprocess
import sys
from typing import Any

# A child's peak memory starts from its parent's, so a small process does the launching.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
said = subprocess.run(sys.argv[1:], check=True, stdout=subprocess.PIPE).stdout.split()
seconds = float(said[0]) if len(said) == 1 else time.perf_counter() - start
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(seconds, used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def process(*arguments: object) -> dict[str, Any]:
    """Run Python with these arguments. If it prints just one number, that is its time."""
    command = [sys.executable, "-c", LAUNCHER, sys.executable, *map(str, arguments)]
    seconds, processor, peak = map(float, subprocess.check_output(command).split())
    memory = peak * (1 if sys.platform == "darwin" else 1024)
    return {"seconds": seconds, "processor_seconds": processor, "memory": memory}
