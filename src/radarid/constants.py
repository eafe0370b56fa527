"""Values that several parts share."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"  # a wheel, or a checkout
SPEED_OF_LIGHT = 299_792_458.0  # m/s
# Added to the spectra of clips of unit power: far below their rounding, and its square is a normal float32.
FLOOR = 1e-15
UNKNOWN = "unknown"  # the label of what gets no class; its index is −1
