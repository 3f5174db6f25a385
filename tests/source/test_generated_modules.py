import pytest

from envdoctor.facts.python.site import Site
from envdoctor.facts.source.follow import read_source
from envdoctor.testing import make_interpreter, make_settings, run_probe

HELPER = """
import subprocess
def generate():
    subprocess.run(["protoc"])
if __name__ == "__main__":
    generate()
"""


def is_certain(folder, code):
    """Whether the script's last import is."""
    (folder / "pkg").mkdir()
    (folder / "pkg/__init__.py").touch()
    (folder / "helper.py").write_text(HELPER)
    (folder / "eager.py").write_text("import os\nos.system('make')")
    (folder / "user.py").write_text("import made")
    (folder / "train.py").write_text(code)
    settings = make_settings(folder, script=folder / "train.py")
    source = run_probe(read_source, settings, make_interpreter(), Site(folder, (), {}))
    [found] = [i for i in source.imports if i.module.endswith(("made", "torch"))]
    return found.certain


@pytest.mark.parametrize(
    "code",
    [
        "open('made.py', 'w').write('')\nimport made",
        "with open(os.path.join(here, 'made.py'), mode='w') as f:\n    f.write('')\nimport made",
        "file = Path('pkg') / 'made.py'\nfile.write_text('a.b')\nfrom pkg.made import x",
        "shutil.copy('template.txt', 'made.py')\nimport made",
        "if stale:\n    subprocess.run(['protoc'])\nimport made",
        "protoc.main(['protoc'])\nimport user",
        "zipfile.ZipFile('code.zip').extractall()\nimport made",
        "import helper\nhelper.generate()\nimport made",
        "import eager\nimport made",
        "def main():\n    build()\n    import made\ndef build():\n    os.system('make')\nmain()",
        "def main():\n    import made\nos.system('make')\nmain()",
    ],
)
def test_a_module_that_may_have_been_written_is_not_certain_to_be_missing(tmp_path, code):
    assert not is_certain(tmp_path, code)


@pytest.mark.parametrize(
    "code",
    [
        "open('log.txt', 'w')\nimport made",
        "open('log.txt', 'w').write(open('a.py').read())\nimport made",
        "open(log, 'w')\nimport made",
        "import made\nos.system('make')",
        "def later():\n    os.system('make')\nimport made",
        "def main():\n    import made\n    os.system('make')\nmain()",
        "import helper\napp.run()\nimport made",
        "os.system('make')\nimport torch",
        "import pkg.made",
    ],
)
def test_other_missing_modules_stay_certain(tmp_path, code):
    assert is_certain(tmp_path, code)
