"""The model's input layout, token packing, families and checkpoint format."""
