"""Where each benchmark is published. Copies that need no pickle are preferred."""

from collections.abc import Callable
from typing import NamedTuple

from dcpfast.datasets import convert
from dcpfast.io.dataset import Dataset


class Sizes(NamedTuple):
    nodes: int
    links: int
    attributes: int
    classes: int

    def __str__(self) -> str:
        return ", ".join(f"{count:,} {what}" for what, count in self._asdict().items())


class Source(NamedTuple):
    read: Callable[..., Dataset]  # takes the downloaded files, in their order
    sizes: Sizes  # that the files must convert to
    files: dict[str, str]  # the SHA-256 of each OWNER/REPOSITORY/COMMIT/PATH on GitHub


_ADGC = "yueliu1999/Awesome-Deep-Graph-Clustering/c4d9c2aa1dd668bec2d6376eb36727f43b3cbd31/dataset"
_AGC = "karenlatong/AGC-master/7425be3b6b9cc2b0adaf65b184f3cbb9beb1af7b"
_DCP = "Zhengymm/DCP/0e80dfdf81719b3857045fd3d22a932235925ca9/data"
_GRAPH_DATA = "EdisonLeeeee/GraphData/f8022c26b917346f2a461ffec0ec5ae24b36de68/datasets"
_LANE = "xhuang31/LANE/93afd69f23dc5160694dbf0fa212b2b02b3d6e41"
_O2MAC = "googlebaba/WWW2020-O2MAC/f663628eddd253c23c5c60f5a098c1ad38e92e6d/data"
_PLANETOID = "kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data"
_USPS = "niuers/Learning-From-Data-A-Short-Course/879a698b960e5867f7c2b11f8938fa89c3d21839/data"

_SHA256 = {
    "ACM3025.mat": "b10e486a49892307a56a3d9ad48128a948d2bf2da19db9e6e7f79c6622529fdc",
    "amazon_photo.npz": "bdb98b54cd3125bfa69b23ba0aae84fabcb770c6727175b8f6eb1d64f3be4b2b",
    "BlogCatalog.mat": "886e1d8dec043588247ef7188fe6459f2ba657b6b9211d73f255d28b42f06b0c",
    "citeseer.mat": "e6a5ee9e230fdfe13e2c02f77c00c7cb4cb90c6a22da771342481dce120ec6e2",
    "coauthor_phy.npz": "1c930d99910763bc5f0c1aa90e8baa945f5ad6027663fe5332d0f08fde33cd7d",
    "cora.mat": "31d47da712e8e3c839ffeff58a465d9995687049d34d7cd59a41eb7463081eb8",
    "dblp.zip": "5aef3f949f3475f1b238d31a92103af3aa9a82f990b4adee44115527260c74d3",
    "ind.pubmed.allx": "508e538e2abdccdd54c4d3e9f49d638b4af7107d85845f66ddea5a5152658b7e",
    "ind.pubmed.ally": "0c37bbe3b5014ec365e9d393cf4791925e5ed94fb194305d74f064a8d7b50f0e",
    "ind.pubmed.graph": "5b89f0036ca22909471f1e6558eb42fa06e0c730a577bde5b058b40638f81dc9",
    "ind.pubmed.test.index": "b101d421688bbaecbd82e8a18f1e282378d6830f3a37666f28ebc47f844341b5",
    "ind.pubmed.tx": "4eb5f5d0f30f26497eb0ac6ac9719d09c67e284f1ed0385c93f3ef27a671da3d",
    "ind.pubmed.ty": "ee2e0d4819d9fbcc403689c3bf2e49face401b605932f093bc58ab6461130fdd",
    "lfr100060.txt": "3e143ba3397e0f3c3da2ae07eb6d8267d7e6485114ec2f709f3cae349503d9e8",
    "lfr100060_att2.txt": "757ba6d4bb06b945e4662c2a7761afb44a7211aaf83bb951728cbbc1e2ff91da",
    "lfr100060_label.txt": "b21923ddf04fa8d811f55d638f83fc1c46ea54305a980ca092d9d5fbb1349ed9",
    "lfr100080.txt": "1a827aa227564fd404674f3c759ec32edd32d9afbf2fe726cb4e6de4d5b7cc0d",
    "lfr100080_att2.txt": "ce369c797f8c7eb0b0642edc355eef28151201b00f12293b6f17db7d7ce38c7b",
    "lfr100080_label.txt": "95a1b23e5f4d2910d8b910881d269de3b48567ea5633b276f00f10d64b62b32d",
    "usps.h5": "734f88c541104a956d88be2c95d03b4a463ffd74ccc2ba9c80841fb98e3fcb36",
    "usps5_graph.txt": "0c62cd6c8f8579d9a98f56281fefd724c0b4ac68b099f8c0aa006236151ef13c",
    "wiki.mat": "1b59b0b19cbf398bbc5c1c940f3c262300bcd56dae04890094666f9d220533b3",
}
_PUBMED = [f"ind.pubmed.{part}" for part in ("allx", "ally", "tx", "ty", "graph", "test.index")]


def _files(folder: str, *names: str) -> dict[str, str]:
    return {f"{folder}/{name}": _SHA256[name] for name in names}


SOURCES = {
    "cora": Source(convert.plain, Sizes(2708, 5278, 1433, 7), _files(_AGC, "cora.mat")),
    "citeseer": Source(convert.citeseer, Sizes(3327, 4552, 3703, 6), _files(_AGC, "citeseer.mat")),
    "pubmed": Source(convert.planetoid, Sizes(19717, 44324, 500, 3), _files(_PLANETOID, *_PUBMED)),
    "acm": Source(convert.acm, Sizes(3025, 13128, 1870, 3), _files(_O2MAC, "ACM3025.mat")),
    "dblp": Source(convert.plain, Sizes(4057, 3528, 334, 4), _files(_ADGC, "dblp.zip")),
    "wiki": Source(convert.plain, Sizes(2405, 11596, 4973, 17), _files(_AGC, "wiki.mat")),
    "amazon_photo": Source(
        convert.graph_data, Sizes(7650, 119081, 745, 8), _files(_GRAPH_DATA, "amazon_photo.npz")
    ),
    "blogcatalog": Source(
        convert.plain, Sizes(5196, 171743, 8189, 6), _files(_LANE, "BlogCatalog.mat")
    ),
    "coauthor_physics": Source(
        convert.graph_data, Sizes(34493, 247962, 8415, 5), _files(_GRAPH_DATA, "coauthor_phy.npz")
    ),
    "usps": Source(
        convert.usps,
        Sizes(9298, 34996, 256, 10),
        _files(_USPS, "usps.h5") | _files(_DCP, "usps5_graph.txt"),
    ),
    "lfr_mu60": Source(
        convert.plain,
        Sizes(1000, 9632, 100, 21),
        _files(_DCP, "lfr100060_att2.txt", "lfr100060.txt", "lfr100060_label.txt"),
    ),
    "lfr_mu80": Source(
        convert.plain,
        Sizes(1000, 9708, 100, 43),
        _files(_DCP, "lfr100080_att2.txt", "lfr100080.txt", "lfr100080_label.txt"),
    ),
}
