"""The CUDA libraries that each framework will load, and the rules that they must meet."""
