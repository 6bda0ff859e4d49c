"""From an array or a file to its result: values, tiles, the procedure, blending and batches."""
