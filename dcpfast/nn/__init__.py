"""The networks that methods are made of. They take sparse attributes as they are."""

from dcpfast.nn.autoencoder import Decoder, Encoder
from dcpfast.nn.graph_encoder import GraphEncoder

__all__ = ["Decoder", "Encoder", "GraphEncoder"]
