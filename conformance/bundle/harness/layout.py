"""Where the parts of a built bundle are."""

from pathlib import Path

BUNDLE = Path(__file__).resolve().parent.parent
BIN = BUNDLE / "bin"
BUILT_FROM = BUNDLE / "built-from"
CHECKS = BUNDLE / "checks"
PROGRAMS = BUNDLE / "programs"
VRAMTRACE = BIN / "vramtrace"
