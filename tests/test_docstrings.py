"""`help()` on a public name is enough to use it, and its examples run."""

import doctest
import inspect
import re

import pandas as pd
import pytest
from sklearn.datasets import make_blobs

import dcpfast
from dcpfast import baselines, datasets, ops, reference, tl

MODULES = {m.__name__: m for m in (dcpfast, baselines, datasets, ops, reference, tl)}
PUBLIC = {
    f"{prefix}.{name}": getattr(module, name)
    for prefix, module in MODULES.items()
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
}
MAIN = ["dcpfast.GraphClustering", "dcpfast.DCPDEC", "dcpfast.SCGC", "dcpfast.SCGCStar"]
OPTIONAL = {"dcpfast.datasets.make_lfr": "networkit", "dcpfast.tl.cluster": "anndata"}


def members_of(kind):
    """Public methods and properties, named by the class that defines them; not scikit-learn's."""
    for base in kind.__mro__:
        for name, member in vars(base).items():
            function = member.fget if isinstance(member, property) else getattr(base, name, None)
            home = getattr(function, "__module__", None) or ""
            if inspect.isroutine(function) and home.startswith("dcpfast.") and name[0] != "_":
                yield function.__qualname__, getattr(base, name)


MEMBERS = dict(
    member for kind in PUBLIC.values() if inspect.isclass(kind) for member in members_of(kind)
)
CALLABLES = {name: thing for name, thing in (PUBLIC | MEMBERS).items() if callable(thing)}
EVERYTHING = MODULES | PUBLIC | MEMBERS


def docstring(name):
    """Its own: `inspect.getdoc` would fall back on that of a base class."""
    return inspect.cleandoc(EVERYTHING[name].__doc__ or "")


def section(name, title):
    found = re.search(rf"^{title}:\n((?: .*\n|\n)+)", docstring(name) + "\n", re.MULTILINE)
    return found[1] if found else ""


def entries(name, title):
    return set(re.findall(r"^ {4}\**(\w+):", section(name, title), re.MULTILINE))


def parameters(name):
    return {*inspect.signature(EVERYTHING[name]).parameters} - {"self", "_"}


def examples(name):
    return doctest.DocTestParser().get_doctest(docstring(name), {}, name, None, None)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", [name for name in EVERYTHING if examples(name).examples])
def test_the_example_prints_what_it_shows(name, here):
    if name in OPTIONAL:
        pytest.importorskip(OPTIONAL[name])
    report = []
    result = doctest.DocTestRunner(verbose=False).run(examples(name), out=report.append)
    assert not result.failed, "".join(report)


@pytest.mark.parametrize("name", EVERYTHING)
def test_it_has_a_docstring(name):
    assert docstring(name)


@pytest.mark.parametrize("name", PUBLIC)
def test_a_class_or_function_has_an_example(name):
    assert ">>>" in section(name, "Example")


@pytest.mark.parametrize("name", CALLABLES)
def test_the_docstring_names_every_parameter_and_no_other(name):
    if name.startswith("dcpfast.reference."):
        op = name.replace("reference", "ops")
        assert f"`{op}`" in docstring(name)
        named = entries(op, "Args")
    else:
        named = entries(name, "Args")
    if name.startswith("dcpfast.baselines."):
        pattern = r"The other parameters are those of `([\w.]+)`:([^.]+)"
        model, others = re.search(pattern, docstring(name)).groups()
        others = set(re.findall(r"`(\w+)`", others))
        assert others <= entries(model, "Args")
        usual = PUBLIC[model](**PUBLIC[model]._PAPER)
        for other in others:  # a default that differs needs its own entry
            assert getattr(PUBLIC[name](), other) == getattr(usual, other), other
        named |= others
    assert named == parameters(name)


@pytest.mark.parametrize("name", CALLABLES)
def test_the_docstring_describes_the_result(name):
    if inspect.isclass(thing := CALLABLES[name]):
        assert entries(name, "Attributes")
    elif inspect.signature(thing).return_annotation not in (None, "None"):
        assert section(name, "Returns")


@pytest.mark.filterwarnings("ignore::UserWarning")  # about the clusters of an untrained network
@pytest.mark.parametrize("name", MAIN)
def test_a_main_estimator_lists_every_fitted_attribute_and_no_other(name):
    X, _ = make_blobs(30, n_features=3, random_state=0)
    model = PUBLIC[name](3, hidden=8, epochs=1, random_state=0)
    model.fit(pd.DataFrame(X, columns=["a", "b", "c"]))  # a frame, for `feature_names_in_`
    fitted = {key for key in dir(model) if key.endswith("_") and not key.startswith("_")}
    assert entries(name, "Attributes") == fitted
