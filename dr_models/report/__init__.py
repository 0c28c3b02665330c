"""The frame and the shared figures of every HTML report."""
