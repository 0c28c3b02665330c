"""Plain torch modules, shared by training and by frozen encoders."""
