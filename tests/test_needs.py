import pytest

from tests.support import needs


@pytest.mark.parametrize("ask", [lambda: needs.program("sh"), lambda: needs.llama_server(9222)])
def test_a_quick_test_may_not_ask_for_a_program(ask):
    with pytest.raises(pytest.fail.Exception, match=r"add @pytest\.mark\.live"):
        ask()


@pytest.mark.live
@pytest.mark.parametrize(("required", "outcome"), [("", pytest.skip), ("1", pytest.fail)])
def test_an_absent_program_is_a_skip_unless_all_are_required(required, outcome, monkeypatch):
    monkeypatch.setenv("REQUIRE_ALL_TESTS", required)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="is not installed") as raised:
        needs.program("no such program")
    assert raised.type is outcome.Exception


@pytest.mark.parametrize(("folder", "outcome"), [("absent", pytest.skip), (".", pytest.fail)])
def test_shared_data_is_required_exactly_when_its_folder_is_there(folder, outcome, tmp_path, monkeypatch):
    monkeypatch.setenv("REQUIRE_ALL_TESTS", "1")
    monkeypatch.setattr(needs, "SHARED", tmp_path / folder)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="shared") as raised:
        needs.shared("data")
    assert raised.type is outcome.Exception
