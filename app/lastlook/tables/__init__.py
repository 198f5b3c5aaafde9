"""Files in, typed columns out, and findings about them."""
