"""The canonical objects: their bytes, their trees, and the steps between states."""
