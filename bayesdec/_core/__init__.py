"""What every part needs: errors, options, labels, draws and their weights, files, numerics."""
