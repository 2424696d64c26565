"""Check this machine's GPU against its CPU, and measure it on a model of LLaDA-8B's size."""

import pkgutil
import sys
import time
import traceback
from collections.abc import Iterator

from baton.cluster.machine import usable_device
from baton.config import cli
from baton.errors import UserError
from rl.check import Finding

PARTS = {
    "numbers": "rl.check.numbers:numbers",
    "graphs": "rl.check.numbers:graphs",
    "broadcast": "rl.check.broadcast:broadcast",
    "speed": "rl.check.speed:speed",
    "compile": "rl.check.numbers:compiled",
    "compiled-speed": "rl.check.speed:compiled_speed",
}
QUICK = list(PARTS)[:-2]


def findings(part: str, device: str) -> Iterator[Finding]:
    """An error fails its check, and the others still run."""
    for label, check in pkgutil.resolve_name(PARTS[part])(device):
        try:
            yield Finding(label, *check())
        except Exception as error:
            traceback.print_exc()
            yield Finding(label, False, repr(error)[:200])


def main() -> Iterator[str]:
    parser = cli.PlainParser("rl.check", __doc__)
    parts = f"of {', '.join(PARTS)}. By default, all but the last two, which compile"
    parser.add_argument("parts", nargs="*", default=QUICK, metavar="PART", help=parts)
    parser.add_argument("--cpu", action="store_true", help="try the checks on a CPU, at small size")
    arguments, began = parser.parse_args(), time.monotonic()
    if unknown := [part for part in arguments.parts if part not in PARTS]:
        raise UserError(f"There is no check {unknown[0]}. The checks are {', '.join(PARTS)}.")

    import torch

    if not (arguments.cpu or torch.cuda.is_available()):
        raise UserError(f"torch {torch.__version__} finds no GPU. Check its build and the driver.")
    device = "cpu" if arguments.cpu else "cuda"
    yield f"torch {torch.__version__} on {'cpu' if arguments.cpu else usable_device('check', True)}"
    failed = 0
    for part in arguments.parts:
        for finding in findings(part, device):
            failed += not finding.passed
            yield str(finding)
    yield f"{failed or 'None'} failed, in {time.monotonic() - began:.0f} s."
    if failed:
        sys.exit(1)


if __name__ == "__main__":
    cli.run(main)
