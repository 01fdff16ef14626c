"""What docs/architecture.md promises, beyond the import rule that `make lint` holds."""

import re
from collections import Counter
from pathlib import Path

import qarcade

SOURCES = {path: path.read_text(encoding="utf-8") for path in Path(qarcade.__file__).parent.rglob("*.py")}


def packages_with(pattern):
    root = Path(qarcade.__file__).parent
    return {path.relative_to(root).parts[0] for path, text in SOURCES.items() if re.search(pattern, text)}


def test_no_two_files_or_classes_share_a_name():
    files = [path.name for path in SOURCES if path.name != "__init__.py"]
    classes = [name for text in SOURCES.values() for name in re.findall(r"(?m)^class (\w+)", text)]
    assert [name for name, count in Counter(files + classes).items() if count > 1] == []


def test_only_the_emulators_know_ale():
    assert packages_with(r"import ale_py|from ale_py") == {"emulators"}


def test_the_training_path_does_not_ask_for_its_device():
    assert packages_with(r"\.gpu\b|\.is_cuda|\.is_cpu|torch\.cuda") <= {"accelerate", "study", "bench"}
