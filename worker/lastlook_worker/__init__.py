"""The background worker, and the only package that imports torch."""

import os

# MKL otherwise rounds a product by where its operands lie in memory, so a fit would depend on its place in a
# stack. It reads this at its first product, and every way into the engine passes here before that.
os.environ["MKL_CBWR"] = "AUTO,STRICT"
