"""Simulated range profiles: the scattering solver, and test flights."""
