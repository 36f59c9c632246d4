"""The convolution benchmark; see docs/convolution.md."""
