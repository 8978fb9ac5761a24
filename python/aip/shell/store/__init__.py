"""The store: packs, their index, and all that reads or writes them."""
