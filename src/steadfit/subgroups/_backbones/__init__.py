"""Stage one: images and texts to vectors. PyTorch is imported only when a model has to run."""

from steadfit.subgroups._backbones._embedder import Embedded, Embedder
from steadfit.subgroups._backbones._folders import image_folder
from steadfit.subgroups._backbones._pictures import thumbnail

__all__ = ["Embedded", "Embedder", "image_folder", "thumbnail"]
