"""Settings, recipes, protocols and the files that hold them. Nothing here imports PyTorch."""
