"""Tables and the experiments made of them."""
