"""The same as `dr-models train`."""

from dr_models.cli.main import main

if __name__ == "__main__":
    main("train")
