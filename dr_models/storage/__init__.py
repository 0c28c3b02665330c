"""What is kept on disk: checksums, versioned folders and the keyed cache."""
