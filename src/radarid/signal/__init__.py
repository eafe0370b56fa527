"""Signals over time: resampling, clips, clutter, range compression and tracking."""
