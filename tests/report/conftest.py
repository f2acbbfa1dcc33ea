import pytest

from dcpfast.explanation.profiles import Profiles
from dcpfast.report.page import write_report
from tests.browser import chromium


@pytest.fixture
def page(tmp_path):
    def write(findings):
        write_report(tmp_path / "report.html", Profiles(findings))
        return tmp_path / "report.html"

    return write


@pytest.fixture(scope="session")
def tab(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as tab:
        yield tab
