"""What every part needs: errors, options, arrays, labels, and work in blocks."""
