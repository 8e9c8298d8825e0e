"""`python -m tinygrad_nn`, for where the `tinygrad-nn` command is not on the path."""

from .cli import main

if __name__ == "__main__":
    main()
