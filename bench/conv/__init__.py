"""The convolution benchmark; see docs/convolution-speed.md."""
