"""The search for versions. Each environment really fails first, and really runs afterwards."""

import functools
import json
import os

import pytest

from tests.search.support import (
    CHECK,
    HAS_IT,
    PLOTS,
    dated_index,
    drifted,
    fix,
    publish,
    publish_source,
    runs,
    snapshot,
    versions,
    words,
)
from tests.support.tools import BIN, need
from tests.support.wheels import build_wheel, install_wheel


def test_the_printed_command_installs_the_newest_version_that_works(shell):
    venv = drifted(shell, name="project/.venv")
    command = shell.check("train.py", only=CHECK).only_fault(CHECK).command
    assert command.endswith("envdoctor fix train.py")
    outcome = shell.run(f"{command} --yes")
    assert outcome.succeeded and runs(shell), outcome
    assert versions(venv) == {"lib": "1.5.2", "plots": "0.11"}


@pytest.mark.parametrize("python", ["3.6", "3.13"])
def test_a_dry_run_prints_the_proven_change_and_leaves_nothing_behind(shell, python):
    venv = drifted(shell, python)
    shell.env["TMPDIR"] = str(shell.write("../temporary/kept").parent)
    before, outcome = snapshot(venv), fix(shell, "--dry-run")
    assert outcome.status == 1 and "\n  lib==1.5.2\n" in outcome.stdout, outcome
    assert snapshot(venv) == before
    assert not [name for name in os.listdir(shell.env["TMPDIR"]) if "envdoctor" in name]
    command = next(line for line in outcome.stdout.splitlines() if line.startswith("    run "))
    assert shell.run(command.removeprefix("    run ")).succeeded and runs(shell)


def test_without_a_yes_nothing_is_installed(shell):
    venv = drifted(shell)
    outcome = fix(shell, "--json")
    assert outcome.status == 1 and versions(venv)["lib"] == "3.0"
    assert "lib==1.5.2" in json.loads(outcome.stdout)["left"][0]["steps"][0]


def test_an_environment_without_pip_is_cured_by_uv(shell):
    shell.link(need("uv"))
    venv = drifted(shell, pip=False)
    assert fix(shell, "--yes").succeeded and runs(shell)
    assert versions(venv)["lib"] == "1.5.2"


@pytest.mark.parametrize("limit", ["requirements", "constraint", "package"])
def test_it_keeps_within_every_limit(shell, limit):
    venv = drifted(shell)
    if limit == "requirements":
        shell.write("requirements.txt", "plots==0.11\nlib!=1.5.*")
    elif limit == "constraint":
        shell.env["PIP_CONSTRAINT"] = str(shell.write("../limits.txt", "lib!=1.5.*"))
    else:
        install_wheel(shell, venv, "other", requires=["lib!=1.5.*"])
        (shell.wheelhouse / "other-1.0-py3-none-any.whl").unlink()  # it is on no index
    assert fix(shell, "--yes").succeeded and runs(shell)
    assert versions(venv)["lib"] == "1.4"


def test_the_caller_is_upgraded_where_the_other_is_pinned(shell):
    venv = drifted(shell)
    shell.write("requirements.txt", "lib==3.0")
    build_wheel(shell.wheelhouse, "plots", "0.12", files={"plots.py": "import lib"})
    assert fix(shell, "--yes").succeeded and runs(shell)
    assert versions(venv) == {"lib": "3.0", "plots": "0.12"}


def test_an_upgrade_that_does_not_cure_is_not_installed(shell):
    venv = drifted(shell, older=())
    build_wheel(shell.wheelhouse, "plots", "0.12", **PLOTS)
    before, outcome = snapshot(venv), fix(shell, "--yes")
    assert outcome.status == 1 and "found no working versions" in outcome.stdout, outcome
    assert snapshot(venv) == before


def test_no_cure_may_break_an_import_that_worked(shell):
    venv = drifted(shell, older=("1.0",))
    code = "import lib\nassert not hasattr(lib, 'register')"
    install_wheel(shell, venv, "other", files={"other.py": code}, requires=["lib"])
    before, outcome = snapshot(venv), fix(shell, "--yes")
    assert outcome.status == 1 and "lib 1.0: AssertionError" in outcome.stdout, outcome
    assert snapshot(venv) == before


def test_a_package_that_requires_the_newer_one_moves_with_it(shell):
    venv = drifted(shell)
    build_wheel(shell.wheelhouse, "other", "1.0", requires=["lib>=1"])
    install_wheel(shell, venv, "other", "2.0", requires=["lib>=2"])
    build_wheel(shell.wheelhouse, "bystander", "2.0", requires=["lib"])
    install_wheel(shell, venv, "bystander", "1.0", requires=["lib"])
    assert fix(shell, "--yes").succeeded and runs(shell)
    assert versions(venv) == {"lib": "1.5.2", "plots": "0.11", "other": "1.0", "bystander": "1.0"}


def test_a_failure_behind_the_first_is_cured_in_the_same_install(shell):
    venv = drifted(shell)
    publish(shell, "base", {"1.0": "old = 1"})
    install_wheel(shell, venv, "base", "2.0")
    (venv.site / "plots.py").write_text("from lib import register\nfrom base import old")
    outcome = fix(shell, "--yes", "--json")
    assert len(json.loads(outcome.stdout)["applied"]) == 1 and runs(shell), outcome


def test_the_replaced_releases_modules_do_not_show_through(shell):
    venv = shell.venv(pip=True)
    old = {"space/lib/__init__.py": HAS_IT}
    build_wheel(shell.wheelhouse, "lib", "1.0", files={**old, "space/extra.py": ""})
    build_wheel(shell.wheelhouse, "lib", "1.5", files=old)
    install_wheel(
        shell, venv, "lib", "2.0", files={"space/lib/__init__.py": "", "space/extra.py": ""}
    )
    install_wheel(shell, venv, "neighbour", files={"space/neighbour.py": ""})
    shell.write("train.py", "import space.extra, space.neighbour\nfrom space.lib import register")
    assert fix(shell, "--yes").succeeded and runs(shell)
    assert versions(venv)["lib"] == "1.0"


def test_a_new_dependency_may_not_overwrite_a_working_package(shell):
    venv = drifted(shell, older=())
    publish(shell, "lib", {"1.0": HAS_IT}, requires=["twin"])
    build_wheel(shell.wheelhouse, "twin", files={"images.py": "raise OSError('no display')"})
    install_wheel(shell, venv, "headless", files={"images.py": ""})
    assert fix(shell, "--yes").status == 1
    assert "twin" not in versions(venv)


@pytest.mark.parametrize("script", ["import numpy\nnumpy.float", "import numpy.old"])
def test_what_the_script_itself_misses_is_searched_for(shell, script):
    venv = shell.venv(pip=True)
    files = {"numpy/__init__.py": "float = float", "numpy/old.py": ""}
    build_wheel(shell.wheelhouse, "numpy", "1.23.5", files=files)
    install_wheel(shell, venv, "numpy", "1.26.4")
    shell.write("train.py", script)
    assert not runs(shell)
    command = shell.check("train.py", only=CHECK).only_fault(CHECK).fixes[-1]["command"]
    outcome = shell.run(f"{command} --yes")
    assert outcome.succeeded and runs(shell), outcome


def test_a_package_that_writes_beside_itself_leaves_the_environment_alone(shell):
    venv = drifted(shell)
    code = (
        "import os\nfrom lib import register\n"
        "try: open(os.path.realpath(__file__) + '.cache', 'w')\nexcept OSError: pass"
    )
    (venv.site / "plots.py").write_text(code)
    before = snapshot(venv)
    assert "lib==1.5.2" in fix(shell, "--dry-run").stdout
    assert snapshot(venv) == before


def test_a_framework_is_replaced_only_by_the_command_that_says_so(shell):
    venv = shell.venv(pip=True)
    publish(shell, "jax", {"0.3": "linear_util = 1"})
    install_wheel(shell, venv, "jax", "0.5")
    install_wheel(shell, venv, "nets", files={"nets.py": "from jax import linear_util"})
    shell.write("train.py", "import nets")
    refused = fix(shell, "--yes")
    assert refused.status == 1 and versions(venv)["jax"] == "0.5", refused
    assert f"fix train.py --only {CHECK}" in refused.stdout
    finding = shell.check("train.py", only=CHECK).only_fault(CHECK)
    assert "may replace jax 0.5" in finding.text
    outcome = shell.run(f"{finding.command} --yes")
    assert outcome.succeeded and runs(shell), outcome


def test_a_package_from_its_own_source_is_not_replaced_by_a_namesake(shell):
    venv = drifted(shell)
    origin = {"url": "file:///builds/lib-3.0-py3-none-any.whl", "archive_info": {}}
    (venv.site / "lib-3.0.dist-info/direct_url.json").write_text(json.dumps(origin))
    outcome = fix(shell, "--yes")
    assert outcome.status == 1 and versions(venv)["lib"] == "3.0"
    assert "lib stays, since it comes from a source of its own" in " ".join(outcome.stdout.split())


def test_a_private_name_is_not_taken_from_the_common_index(shell):
    venv = drifted(shell, older=())
    publish(shell, "lib", {"1.0": HAS_IT}, requires=["secret"])
    build_wheel(shell.wheelhouse, "secret")
    shell.write("vendor/README")
    shell.write(
        "pyproject.toml",
        '[project]\nname = "job"\ndependencies = ["plots"]\n'
        'optional-dependencies.more = ["secret"]\n'
        '[tool.uv]\nsources.secret.index = "own"\n'
        'index = [{name = "own", url = "vendor", explicit = true}]\n',
    )
    assert fix(shell, "--yes").status == 1
    assert versions(venv) == {"lib": "3.0", "plots": "0.11"}


@pytest.mark.parametrize(
    ("flags", "first_try"), [((), "lib 1.4"), (("--as-of", "2019-06-01"), "lib 1.0")]
)
def test_dates_say_where_to_look_first(shell, flags, first_try):
    venv = drifted(shell)
    years = {"lib-1.0": 2019, "lib-1.4": 2020, "plots-0.11": 2021, "lib-1.5": 2022}
    years |= dict.fromkeys(["lib-1.5.2", "lib-2.0", "lib-2.1", "lib-3.0"], 2023)
    with dated_index(shell, {wheel: f"{year}-01-01" for wheel, year in years.items()}):
        outcome = fix(shell, "--yes", *flags)
    assert f" 1. {first_try}: passes" in outcome.stdout, outcome
    assert versions(venv)["lib"] == "1.5.2" and runs(shell)


def test_a_version_too_old_for_this_python_does_not_end_the_search(shell):
    venv = drifted(shell, older=("1.5",))
    publish(shell, "lib", {"1.0": "import pkgutil\npkgutil.gone"})
    dates = dict.fromkeys(["lib-1.5", "lib-2.0", "lib-2.1", "lib-3.0"], "2023-01-01")
    with dated_index(shell, dates | {"lib-1.0": "2019-01-01", "plots-0.11": "2020-01-01"}):
        assert fix(shell, "--yes").succeeded and runs(shell)
    assert versions(venv)["lib"] == "1.5"


def test_a_culprit_outside_the_traceback_is_found_by_date(shell):
    venv = shell.venv(pip=True)
    code = "import a, b, c\nif b.VERSION == '2.0': raise ValueError('unexpected')"
    install_wheel(shell, venv, "plots", files={"plots.py": code}, requires=list("abc"))
    dates = {"plots-1.0": "2021-01-01"}
    for name in "abc":
        build_wheel(shell.wheelhouse, name, "1.0")
        install_wheel(shell, venv, name, "2.0")
        dates |= {f"{name}-1.0": "2020-01-01", f"{name}-2.0": "2024-01-01"}
    install_wheel(shell, venv, "unrelated")
    shell.write("train.py", "import plots")
    with dated_index(shell, dates) as asked:
        assert fix(shell, "--yes").succeeded and runs(shell)
    assert [name for name in "abc" if versions(venv)[name] == "1.0"] == ["b"]
    assert not [path for path in asked if "unrelated" in path]


def test_a_date_must_be_one(shell):
    outcome = shell.envdoctor("fix", "--as-of", "last year")
    assert outcome.status == 2 and "2022-06-30" in outcome.stderr


def test_check_does_not_load_the_search(shell):
    drifted(shell, pip=False)
    shell.use_envdoctor(BIN / "python", "-X", "importtime", "-m", "envdoctor")
    loaded = [line.split()[-1] for line in shell.envdoctor("check", "train.py").stderr.splitlines()]
    assert "envdoctor.engine.runner" in loaded
    assert not {"uv", "envdoctor.search"}.intersection(loaded)


def test_the_last_patch_release_before_the_fault_is_found_and_jaxlib_goes_with_jax(shell):
    venv, fits = shell.venv(pip=True), "import jaxlib\nassert jaxlib.VERSION == '{}'\n"
    for patch in (20, 22, 23, 24, 30):
        code = fits.format(version := f"0.4.{patch}") + "linear_util = 1" * (patch < 24)
        add = (
            functools.partial(install_wheel, shell, venv)
            if patch == 30
            else functools.partial(build_wheel, shell.wheelhouse)
        )
        add("jax", version, files={"jax/__init__.py": code})
        add("jaxlib", version)
    shell.write("train.py", "from jax import linear_util")
    assert fix(shell, "--yes", "--only", CHECK).succeeded and runs(shell)
    assert versions(venv) == {"jax": "0.4.23", "jaxlib": "0.4.23"}


def test_of_two_failures_one_is_cured_and_the_other_is_not_called_so(shell):
    venv = drifted(shell)
    install_wheel(shell, venv, "base", "2.0")
    install_wheel(shell, venv, "maps", files={"maps.py": "from base import old"}, requires=["base"])
    shell.write("train.py", "import maps\nimport plots")
    outcome = fix(shell, "--yes", "--json")
    result = json.loads(outcome.stdout)
    assert outcome.status == 1 and result["cured"] == [f"{CHECK}:plots"], outcome
    assert [finding["key"] for finding in result["left"]] == [f"{CHECK}:maps"]
    assert "leaves maps failing" in " ".join(outcome.stderr.split())
    assert outcome.stderr.count("Searching") == 1 and shell.python("import plots").succeeded


def test_a_source_release_is_taken_only_where_no_wheel_works(shell):
    venv = drifted(shell, older=())
    publish_source(shell, "lib", "1.5", HAS_IT)
    publish_source(shell, "lib", "1.6", HAS_IT, "raise RuntimeError('no compiler')")
    build_wheel(shell.wheelhouse, "lib", "1.0", files={"lib/__init__.py": HAS_IT})
    assert "\n  lib==1.0\n" in fix(shell, "--dry-run").stdout
    (shell.wheelhouse / "lib-1.0-py3-none-any.whl").unlink()
    outcome = fix(shell, "--yes")
    assert outcome.succeeded and runs(shell) and versions(venv)["lib"] == "1.5", outcome


@pytest.mark.parametrize(("backend", "expected"), [("", "1.5"), ("raise OSError('no cc')", "0.4")])
def test_a_source_release_of_the_time_comes_before_a_wheel_from_years_earlier(
    shell, backend, expected
):
    venv = shell.venv(pip=True)
    compiled = {"lib/__init__.py": "", "lib.libs/libfast-1.so": ""}
    install_wheel(shell, venv, "lib", "3.0", files=compiled)
    install_wheel(shell, venv, "plots", "0.11", **PLOTS)
    shell.write("train.py", "import plots")
    publish(shell, "lib", {"0.4": HAS_IT})
    publish_source(shell, "lib", "1.5", HAS_IT, backend)
    years = {"lib-0.4": 2016, "lib-1.5": 2021, "plots-0.11": 2023, "lib-3.0": 2025}
    with dated_index(shell, {name: f"{year}-01-01" for name, year in years.items()}):
        outcome = fix(shell, "--yes")
    assert outcome.succeeded and runs(shell) and versions(venv)["lib"] == expected, outcome


def test_the_proof_and_the_install_guard_the_same_parts_of_a_namespace(shell):
    def release(code, *parts):
        return {"files": {f"lib/{part}/__init__.py": code for part in ("core", *parts)}}

    venv = shell.venv(pip=True)
    install_wheel(shell, venv, "lib", "3.0", **release("", "_internal", "storage"))
    build_wheel(shell.wheelhouse, "lib", "2.0", **release(HAS_IT))
    build_wheel(shell.wheelhouse, "lib", "1.0", **release(HAS_IT, "storage"))
    plots = {"plots.py": "from lib.core import register"}
    install_wheel(shell, venv, "plots", files=plots, requires=["lib"])
    shell.write("train.py", "import plots")
    outcome = fix(shell, "--yes")
    assert outcome.succeeded and runs(shell) and versions(venv)["lib"] == "1.0", outcome


def test_a_culprit_that_is_imported_but_not_required_is_found(shell):
    venv = shell.venv(pip=True)
    publish(shell, "gym", {"0.21": "class registry: env_specs = {}"})
    install_wheel(shell, venv, "gym", "0.26", files={"gym/__init__.py": "registry = {}"})
    install_wheel(shell, venv, "robots", files={"robots.py": "import gym\ngym.registry.env_specs"})
    shell.write("train.py", "import robots")
    assert fix(shell, "--yes").succeeded and runs(shell)


def test_a_requirement_on_no_index_does_not_keep_a_failure_from_its_cure(shell):
    drifted(shell)
    shell.write("requirements.txt", "plots\nnowhere")
    outcome = fix(shell, "--yes")
    assert outcome.status == 1 and runs(shell), outcome
    assert "could not be tried: Because nowhere was not found" in words(outcome)


@pytest.mark.parametrize("use", ["config.define(1)", "jax.wrap()", "jax.wrap(1)[0]"])
def test_the_owner_of_an_object_or_function_in_the_error_is_blamed(shell, use):
    venv, new = shell.venv("3.9", pip=True), "class Config: pass\nconfig = Config()\n"
    publish(shell, "jax", {"0.3": new + "config.define = wrap = str"})
    install_wheel(shell, venv, "jax", "0.5", files={"jax/__init__.py": new + "def wrap(f): pass"})
    code = f"import jax\nfrom jax import config\n{use}"
    install_wheel(shell, venv, "nets", files={"nets.py": code}, requires=["jax"])
    shell.write("train.py", "import nets")
    finding = shell.check("train.py", only=CHECK).only_fault(CHECK)
    assert "may replace jax 0.5" in finding.text
    assert shell.run(f"{finding.command} --yes").succeeded and runs(shell)


def test_a_module_that_an_older_dependency_used_to_bring_is_found_by_date(shell):
    venv = shell.venv(pip=True)
    build_wheel(shell.wheelhouse, "zones")
    build_wheel(shell.wheelhouse, "tables", "1.0", requires=["zones"])
    install_wheel(shell, venv, "tables", "3.0")
    install_wheel(shell, venv, "plots", files={"plots.py": "import zones"}, requires=["tables"])
    shell.write("train.py", "import plots")
    dates = dict.fromkeys(["zones-1.0", "tables-1.0"], "2020-01-01")
    with dated_index(shell, dates | {"plots-1.0": "2021-01-01", "tables-3.0": "2026-01-01"}):
        assert fix(shell, "--yes").succeeded and runs(shell)
    assert versions(venv) == {"plots": "1.0", "tables": "3.0", "zones": "1.0"}


def test_a_keyword_that_failed_before_is_no_harm_and_a_candidate_is_no_release(shell):
    venv, code = shell.venv(pip=True), "def read(path): pass"
    publish(shell, "lib", {"1.0": code, "3.0rc1": "def read(path, strict): pass"})
    install_wheel(shell, venv, "lib", "2.0", files={"lib/__init__.py": code})
    shell.write("train.py", "import lib\nreader = lib.read\nlib.read('a', strict=True)")
    outcome = fix(shell, "--yes")
    assert outcome.status == 1 and "1. lib 1.0" in outcome.stdout, outcome
    assert "this breaks" not in outcome.stdout and versions(venv) == {"lib": "2.0"}


def test_a_pinned_package_with_a_second_failure_behind_the_first_is_cured_in_one_round(shell):
    venv = drifted(shell)
    code = venv.site / next(iter(PLOTS["files"]))
    code.write_text("import six\n" + code.read_text())
    build_wheel(shell.wheelhouse, "six", "1.17", files={"six.py": ""})
    assert "pip install six" in shell.check("train.py", only=CHECK).only_fault(CHECK).command
    shell.write("requirements.txt", "plots==0.11")
    fault = shell.check("train.py", only=CHECK).only_fault(CHECK)
    assert fault.command.endswith("envdoctor fix train.py")
    assert "pip install six" in fault.fixes[1]["command"]
    assert shell.run(f"{fault.command} --yes").succeeded and runs(shell)


def test_the_search_comes_first_where_a_required_packages_dependency_fails(shell):
    shell.link(need("uv"))
    venv = drifted(shell, pip=False)
    build_wheel(shell.wheelhouse, "setuptools", "70.0", files={"pkg_resources.py": ""})
    install_wheel(shell, venv, "app", files={"app.py": "import plots"}, requires=["plots"])
    (venv.site / "plots.py").write_text("import pkg_resources\nfrom lib import register")
    shell.write("requirements.txt", "app")
    shell.write("train.py", "import app")
    (fault,) = shell.check("train.py", only=f"{CHECK},packages.compatibility").json["findings"]
    search, install, *_ = (fix["command"] for fix in fault["fixes"])
    assert search.endswith("envdoctor fix train.py") and "setuptools" in install
    assert shell.run(f"{search} --yes").succeeded and runs(shell)


def test_a_dependency_that_cannot_go_back_does_not_keep_the_others_from_it(shell):
    venv = shell.venv(pip=True)
    code = "import d\nif d.VERSION == '2.0': raise ValueError('unexpected')"
    install_wheel(shell, venv, "plots", files={"plots.py": code}, requires=list("ad"))
    dates = {"plots-1.0": "2021-01-01"}
    for name, requires in {"a": ["gone"], "d": []}.items():
        build_wheel(shell.wheelhouse, name, "1.0", requires=requires)
        install_wheel(shell, venv, name, "2.0")
        dates |= {f"{name}-1.0": "2020-01-01", f"{name}-2.0": "2024-01-01"}
    shell.write("train.py", "import plots")
    with dated_index(shell, dates):
        assert fix(shell, "--yes").succeeded and runs(shell)
    assert versions(venv) == {"plots": "1.0", "a": "2.0", "d": "1.0"}


def test_a_failure_that_an_earlier_one_only_hides_is_not_taken_for_cured(shell):
    venv, needs_base = drifted(shell, older=()), "from base import old\n"
    publish(shell, "lib", {"1.0": needs_base + HAS_IT, "2.1": needs_base})
    publish(shell, "base", dict.fromkeys(["1.0", "1.1", "1.2", "1.3"], "old = 1"))
    install_wheel(shell, venv, "base", "2.0")
    outcome = fix(shell, "--yes")
    assert outcome.succeeded and runs(shell), outcome
    assert versions(venv) == {"plots": "0.11", "lib": "1.0", "base": "1.3"}
    assert "lib 2.1 and base 1.3" in outcome.stdout and "and base 1.2" not in outcome.stdout


def test_a_package_that_the_failing_line_uses_is_suspected_without_dates(shell):
    venv = shell.venv(pip=True)
    publish(shell, "lib", {"1.0": "class Axes: pass"})
    install_wheel(shell, venv, "lib", "2.0", files={"lib/__init__.py": "Axes = bool"})
    code = "import lib\nclass Subplot(lib.Axes): pass"
    install_wheel(shell, venv, "plots", files={"plots.py": code}, requires=["lib"])
    shell.write("train.py", "import plots")
    assert " 1. lib 1.0: passes" in fix(shell, "--yes").stdout and runs(shell)
