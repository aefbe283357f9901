"""Reading and running PyTensor graphs."""
