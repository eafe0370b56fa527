# No callbacks, and so no progress bar.
{}
