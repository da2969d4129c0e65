"""The loop from records to predictions and figures. It knows no files, topics or flags."""
