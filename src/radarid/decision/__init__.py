"""What both recognisers share: calibration, unknown targets, and evidence over time."""
