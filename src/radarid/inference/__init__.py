"""Tracks into batches, and decisions into tables."""
