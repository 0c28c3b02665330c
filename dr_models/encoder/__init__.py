"""The frozen encoder and its folder format."""
