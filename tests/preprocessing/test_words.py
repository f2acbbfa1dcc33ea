"""Free text in any script, and lists stored as text."""

from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from dcpfast import GraphClustering
from dcpfast.preprocessing.columns import encode, restore_encoding, upgraded_encoding
from dcpfast.preprocessing.columns.scripts import words

CLASSES = np.arange(150) % 3
TOPICS = {  # what stands between words; then words of sport, money, medicine, and of any topic
    "Chinese": ("", "足球 比赛 教练|股票 银行 利率|医院 病人 手术|今天 我们 非常"),
    "Japanese": ("の", "サッカー 試合 監督|株式 ローン 投資|病院 患者 くすり|今日 とても"),
    "Korean": ("는 ", "축구 경기 감독|주식 은행 금리|병원 환자 수술|오늘 우리 매우"),
    "Thai": ("", "ฟุตบอล แข่งขัน โค้ช|หุ้น ธนาคาร ลงทุน|หมอ คนไข้ ผ่าตัด|วันนี้ เรา มาก"),
    "Khmer": ("", "បាល់ទាត់ ប្រកួត ក្រុម|ធនាគារ លុយ វិនិយោគ|ពេទ្យ ថ្នាំ ជំងឺ|ថ្ងៃនេះ យើង"),
    "Burmese": ("", "ဘောလုံး ပြိုင်ပွဲ အသင်း|ဘဏ် ငွေ အတိုး|ဆေးရုံ လူနာ ဆရာဝန်|ဒီနေ့ အရမ်း"),
    "Hindi": (" ", "खेल टीम जीत|पैसा बैंक निवेश|दवा रोगी टीका|आज हम बहुत"),
    "mixed": ("", "NBA 比赛 教练|ETF 银行 利率|MRI 病人 药物|今天 我们 非常"),
}


def note(cells):
    """What becomes of a first column."""
    frame = pd.DataFrame({"x": cells, "size": np.sin(np.arange(len(cells)))})
    return next(iter(encode(frame, True, find_roles=True).encoding.notes.values()))


@pytest.mark.parametrize("language", TOPICS)
def test_topics_are_found_in_any_script(language):
    rng, (gap, vocabulary) = np.random.default_rng(0), TOPICS[language]
    *topics, common = vocabulary.split("|")

    def post(topic):
        chosen = [*rng.choice(topics[topic].split(), 6), *rng.choice(common.split(), 3)]
        return gap.join(rng.permutation(chosen))

    frame = pd.DataFrame({"text": [*map(post, CLASSES)], "likes": rng.poisson(20, 150)})
    model = GraphClustering(3, epochs=5, hidden=32, n_init=3, random_state=0).fit(frame)
    assert model.columns_["text"].startswith("text: tf-idf")
    assert adjusted_rand_score(CLASSES, model.labels_) > 0.9


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("Tea, 2 cups", ["tea", "2", "cups"]),
        ("हिन्दी भाषा।", ["हिन्दी", "भाषा"]),
        ("தமிழ் மொழி", ["தமிழ்", "மொழி"]),
        ("كِتَابٌ שָׁלוֹם", ["كتاب", "שלום"]),
        ("Tiếng Việt", ["tiếng", "việt"]),
        ("新iPhone很好", ["iphone", "新", "很", "好", "很好"]),
        ("축구를", ["축구", "구를"]),
        ("ກິນເຂົ້າ", ["ກິນ", "ນເ", "ເຂົ້", "ຂົ້າ", "ກິນເ", "ນເຂົ້", "ເຂົ້າ"]),
    ],
)
def test_words_are_whole_and_the_same_in_either_normal_form(text, want):
    assert words(text) == words(normalize("NFD", text)) == want


def test_short_values_without_spaces_are_no_free_text():
    assert note(["北京市", "上海市", "内蒙古自治区"] * 30).startswith("category")
    names = [a + b + c for a in "王李张刘" for b in "小大文明" for c in "伟芳娜敏静"]
    for cells in (names, [f"用户{n:05}" for n in range(80)]):
        frame = pd.DataFrame({"size": np.sin(np.arange(80)), "x": cells})
        assert "hardly repeat" in encode(frame, True).encoding.notes["x"]
        assert note(cells) == "the nodes' ids"


def test_a_model_of_version_1_cuts_words_as_it_did():
    fields = {"columns": ["x"], "words": ["足球", "足球比赛"], "weights": np.ones(2)}
    state = {"kind": "table", "topics": [None], "weights": None, "notes": [["x", "text"]]}
    old = restore_encoding(
        upgraded_encoding(state | {"blocks": [{"kind": "words", "fields": fields}]})
    )
    assert old.apply(pd.DataFrame({"x": ["足球比赛"]})).toarray().tolist() == [[0, 1]]


VECTORS = np.random.default_rng(0).normal(size=(40, 30)).round(4)
WRITTEN = {
    "list": lambda v: str(v.tolist()),
    "list of numpy's floats": lambda v: str([*v]),
    "numpy": str,
    "repr": lambda v: repr(v.astype(np.float32)),
    "tensor": lambda v: f"tensor([{v.tolist()}], device='cuda:0')",
    "tuple": lambda v: str(tuple(v.tolist())),
    "postgres": lambda v: "{" + ",".join(map(str, v)) + "}",
    "commas": lambda v: ",".join(map(str, v)),
    "empty places": lambda v: ",".join(map(str, v)).replace("nan,", ","),
    "spaces": lambda v: " ".join(f"{x:e}" for x in v),
    "semicolons": lambda v: ";".join(map(str, v)),
    "decimal commas": lambda v: "; ".join(map(str, v)).replace(".", ","),
    "array": lambda v: v,
    "float32": lambda v: v.astype(np.float32),
}


@pytest.mark.filterwarnings("ignore:.*empty cells")
@pytest.mark.parametrize("length", [2, 30])
@pytest.mark.parametrize("form", WRITTEN)
def test_vectors_are_their_numbers_however_they_are_written(form, length):
    rows = VECTORS[:, :length].copy()
    rows[5, 1] = np.nan
    frame = pd.DataFrame({"v": [None, *map(WRITTEN[form], rows[1:])], "w": rows[:, 0]})
    rows[0] = np.nan
    spread = pd.DataFrame(rows).add_prefix("v ").assign(w=frame["w"])
    encoding, matrix = encode(frame, True, find_roles=True)
    np.testing.assert_array_equal(matrix, encode(spread, True).matrix)
    for new in (frame, spread, frame[:1].astype({"v": float}), frame[:2].rename(columns=str.upper)):
        np.testing.assert_array_equal(encoding.apply(new), matrix[: len(new)])


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("[0.1 0.2 ... 0.3]", "row 7 was saved with '...'"),
        ("[0.1, 0.2]", "vectors of 30 numbers, but row 7 has 2"),
        ("timed out", "row 7 holds 'timed out'"),
    ],
)
def test_a_damaged_vector_is_named(cell, message):
    frame = pd.DataFrame({"v": [*map(str, VECTORS.tolist())]})
    encoding = encode(frame, True).encoding
    frame.loc[7, "v"] = cell
    for use in (encoding.apply, lambda frame: encode(frame, True)):
        with pytest.raises(ValueError, match=message):
            use(frame)


def test_vectors_of_several_lengths_are_not_taken_for_words():
    cells = [str(row[: 20 + at % 3]) for at, row in enumerate(VECTORS.tolist())]
    with pytest.raises(ValueError, match=r"vectors of 20 numbers, but row 1 has 21.*--ignore"):
        encode(pd.DataFrame({"v": cells}), True)


@pytest.mark.parametrize("dtype", [float, int])
def test_vectors_that_numpy_has_shortened_are_refused(dtype):
    rows = np.random.default_rng(0).uniform(0, 999, (20, 1536)).astype(dtype)
    with pytest.raises(ValueError, match=r"saved with '\.\.\.'.*tolist"):
        encode(pd.DataFrame({"v": [*map(str, rows)]}), True, find_roles=True)


@pytest.mark.parametrize("form", [list, str])
@pytest.mark.parametrize(
    ("draw", "want"),
    [
        (lambda rng: rng.integers(2, size=12), "number"),
        (lambda rng: rng.poisson(3, size=8), "number"),
        (lambda rng: rng.integers(-128, 128, size=16), "number"),
        (lambda rng: rng.integers(256, size=3), "number"),
        (lambda rng: rng.normal([40, 170, 52_000], [9, 9, 9000]).astype(int), "number"),
        (lambda rng: rng.choice(60, 5, replace=False), "text"),
        (lambda rng: np.sort(rng.choice(60, 5, replace=False)), "text"),
        (lambda rng: rng.choice(np.arange(60) ** 2 + 1000, 5), "text"),
        (lambda rng: rng.choice(60, rng.integers(2, 7)), "text"),
        (lambda rng: rng.choice([f"tag{n}" for n in range(30)], 5), "text"),
    ],
)
def test_whole_numbers_measure_or_name_things(form, draw, want):
    rng = np.random.default_rng(0)
    assert note([form(draw(rng).tolist()) for _ in range(200)]).startswith(want)


@pytest.mark.parametrize(
    ("cells", "want"),
    [
        (["(0, 10]", "(10, 20]", "(20, 30]"] * 20, "category"),
        (["18 - 25", "26 - 40", "41 - 65"] * 20, "category"),
        (["250.1;401.9", "250.1;401.9;272.4", "272.4;401.9"] * 20, "category"),
        ([f"{n},{n % 7}" for n in range(60)], "number"),
        ([f"555 01{n} 23" for n in range(10, 70)], "the nodes' ids"),
        ([f"06 12 12 34 {n}" for n in range(10, 70)], "left out"),
    ],
)
def test_other_cells_with_several_numbers_are_no_vectors(cells, want):
    assert note(cells).startswith(want)
