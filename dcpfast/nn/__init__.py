"""The batch that a method computes on, and the layers that it is made of."""

from dcpfast.nn.autoencoder import Decoder, Encoder
from dcpfast.nn.batch import Batch
from dcpfast.nn.graph_encoder import GraphEncoder

__all__ = ["Batch", "Decoder", "Encoder", "GraphEncoder"]
