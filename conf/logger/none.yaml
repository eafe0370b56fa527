# No logger.
{}
