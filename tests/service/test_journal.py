import logging
import os

from llama_watchdog.daemon.systemd import JournalFormatter, is_journal


def test_an_inherited_journal_stream_is_not_taken_for_our_own(tmp_path, monkeypatch):
    with (tmp_path / "journal").open("w") as journal, (tmp_path / "terminal").open("w") as terminal:
        status = os.fstat(journal.fileno())
        monkeypatch.setenv("JOURNAL_STREAM", f"{status.st_dev}:{status.st_ino}")
        assert (is_journal(journal), is_journal(terminal)) == (True, False)


def test_every_line_of_a_record_has_its_priority():
    record = logging.makeLogRecord({"levelno": logging.WARNING, "msg": "one\n  two"})
    assert JournalFormatter().format(record) == "<4>one\n<4>  two"
