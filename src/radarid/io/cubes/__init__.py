"""How pulses lie in arrays, series and devices' captures. `io.pulses` and `io.pipe` put these parts together."""
