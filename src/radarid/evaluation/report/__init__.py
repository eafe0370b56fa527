"""The tables and pictures that describe a model, and the page that holds them."""
