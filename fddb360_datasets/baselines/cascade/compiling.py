"""How the cascade's inner loops are compiled."""

from functools import partial

from fddb360_datasets.kernels import kernel

# Sums may be reordered, so that a loop runs on many windows at once. Infinities keep their meaning.
vectorised = partial(kernel, fastmath={"reassoc", "contract", "arcp", "nsz"})
