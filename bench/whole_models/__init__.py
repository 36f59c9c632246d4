"""Whole PyTorch models, before and after tensorpath.accelerate."""
