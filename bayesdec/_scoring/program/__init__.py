"""A model's computation as plain data, run by NumPy. Imports neither PyMC nor PyTensor."""
