"""The libFuzzer targets, their seeds, and what runs them."""
