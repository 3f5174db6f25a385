"""Files in which the project needs `app`, which needs `lib`, and on Windows `win` too."""

UV_LOCK = """\
version = 1
requires-python = ">=3.6"

[[package]]
name = "app"
version = "1.0"
source = { registry = "https://pypi.org/simple" }
dependencies = [
    { name = "lib" },
    { name = "win", marker = "sys_platform == 'win32'" },
]
sdist = { url = "https://example.org/app-1.0.tar.gz", hash = "sha256:00", size = 1 }
wheels = [
    { url = "https://example.org/app-1.0-py3-none-any.whl", hash = "sha256:00", size = 1 },
]

[[package]]
name = "lib"
version = "1.0"
source = { registry = "https://pypi.org/simple" }

[[package]]
name = "own"
version = "0.1"
source = { editable = "." }
dependencies = [{ name = "app" }]

[package.optional-dependencies]
more = [{ name = "tester" }]

[package.metadata]
requires-dist = [
    { name = "app", specifier = ">=1" },
    { name = "tester", marker = "extra == 'more'" },
]

[[package]]
name = "tester"
version = "1.0"
source = { registry = "https://pypi.org/simple" }

[[package]]
name = "win"
version = "1.0"
source = { registry = "https://pypi.org/simple" }
"""
POETRY_LOCK = """\
[[package]]
name = "App"
version = "1.0"
description = "café"
optional = false
groups = ["main"]
files = [
    {file = "app-1.0-py3-none-any.whl", hash = "sha256:00"},
]

[package.dependencies]
lib = ">=1"
win = {version = "*", markers = "sys_platform == \\"win32\\""}

[[package]]
name = "lib"
version = "1.0"
groups = ["main", "dev"]

[[package]]
name = "tester"
version = "1.0"
groups = ["dev"]

[[package]]
name = "win"
version = "1.0"
groups = ["main"]
markers = "sys_platform == \\"win32\\""

[metadata]
lock-version = "2.1"
"""
PIPFILE = """\
[[source]]
name = "pypi"
url = "https://pypi.org/simple"

[packages]
App = ">=1"  # café
win = {version = "*", sys_platform = "== 'win32'"}
own = {editable = true, path = "."}

[scripts]
train = "python train.py"
"""
PIPFILE_LOCK = """\
{
    "_meta": {"sources": [{"name": "pypi", "url": "https://pypi.org/simple"}]},
    "default": {
        "app": {"index": "pypi", "version": "==1.0"},
        "win": {"markers": "sys_platform == 'win32'", "version": "==1.0"}
    },
    "develop": {"tester": {"version": "==1.0"}}
}
"""
SCRIPT = """\
#!/usr/bin/env python
# /// script
# dependencies = [
#   "app>=1",  # café
#   "win; sys_platform == 'win32'",
# ]
# ///
print("training")
"""
CONDA = "name: café\ndependencies:\n  - python\n  - pip:\n    - app>=1\n"
SAMPLES = {
    "setup.py": "from setuptools import setup\nsetup(install_requires=['app>=1'])  # café\n",
    "setup.cfg": "[options]\ninstall_requires =\n    app>=1\n# café\n",
    "requirements.in": "app>=1  # café\n",
    "Pipfile": PIPFILE,
    "Pipfile.lock": PIPFILE_LOCK,
    "uv.lock": UV_LOCK,
    "poetry.lock": POETRY_LOCK,
    "env.yml": CONDA,
    "envs/gpu.yaml": CONDA,
    "train.py": SCRIPT,
}
