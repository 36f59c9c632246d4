"""Our kernels as PyTorch operators, so that torch.compile and the profiler see them.

Each takes its problem as a string, which a compiled graph can hold as a constant.
"""
