"""Every trick for speed, behind plain function names. Nothing here knows about radar classes or files."""
