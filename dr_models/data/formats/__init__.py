"""One small reader for each format; all return a Matrix."""
