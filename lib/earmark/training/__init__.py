import warnings

# fastai scripts a few functions as it is imported, and recent torch warns of that in every notebook.
warnings.filterwarnings("ignore", message=".*torch.jit.script.* is deprecated")
