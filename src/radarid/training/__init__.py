"""Gather statistics from labelled data, and choose settings on recordings that are held out."""
