"""The netCDF container of saved results."""
