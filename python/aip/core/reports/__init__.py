"""What test runners say of each test, in one shape."""
