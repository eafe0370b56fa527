"""Files, arrays and simulations into tracks."""
