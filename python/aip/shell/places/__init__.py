"""Where commands run: copies of states, and what is brought into them."""
