"""Counts what a CUDA kernel does, from its machine code for sm_90. tools/dev/sass_counts.py is the command."""
