"""The libFuzzer targets, their seed inputs, and their runner."""
