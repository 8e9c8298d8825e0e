"""The ops inside neural network layers and losses. `nn` offers them to users."""
