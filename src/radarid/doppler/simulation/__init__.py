"""Simulated micro-Doppler returns."""
