"""Values that several parts share."""

SPEED_OF_LIGHT = 299_792_458.0  # m/s
# Added to the spectra of clips of unit power: far below their rounding, and its square is a normal float32.
FLOOR = 1e-15
UNKNOWN = "unknown"  # the label of what gets no class; its index is −1
