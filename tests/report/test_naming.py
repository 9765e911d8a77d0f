import html
import re
import shlex

from gpuspk.cli.app import main
from gpuspk.io.audio import write_audio
from gpuspk.io.results import read_timeline
from tests.live.serving import conversation


def test_the_reports_command_names_the_voice_in_the_reports_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio(tmp_path / "Jo's a=b (1).wav", conversation(("Linda", 20), (None, 1), ("John", 10)))
    identify = ["identify", "my bank", "Jo's a=b (1).wav", "-o", "out"]
    assert main(["speakers", "my bank", "--create"]) == main(identify) == 0
    page = (tmp_path / "out" / "Jo's a=b (1).html").read_text(encoding="utf-8")
    _, *command = shlex.split(html.unescape(re.search(r'class="command">(.*?)<var>', page)[1]))
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir(tmp_path / "out")
        assert main([*command, "Linda L"]) == 0
    assert main(identify) == 0
    assert list(read_timeline(tmp_path / "out" / "Jo's a=b (1).json").talk_time()) == ["Linda L", "unknown-2"]
