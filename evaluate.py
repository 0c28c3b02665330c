"""The same as `dr-models evaluate`."""

from dr_models.cli.main import main

if __name__ == "__main__":
    main("evaluate")
