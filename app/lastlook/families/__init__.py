"""One module a model family, and the registry that all other code asks about them."""
