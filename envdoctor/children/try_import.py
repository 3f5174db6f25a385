"""Takes the steps of a trial in order, and answers how each went. `Importer` runs it.

The argument is the request, or `@FILE` for one too long for a command line.
"""

import sys

import trial_calls
import trial_guards
import trial_keywords
import trial_names

del sys.path[0]
for own in ("calls", "guards", "keywords", "names", "source", "values"):
    del sys.modules["trial_" + own]

import os
from ast import literal_eval

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ANSWERS = os.dup(1)  # a package may close or redirect stdout
OWN_FOLDER, OWN_PID = os.path.dirname(__file__), os.getpid()


class NeedsDeep(BaseException):
    pass


class NoJittor:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name in ("jittor", "jittor_utils"):
            raise NeedsDeep("importing Jittor compiles it, so that needs --deep")


def answer(*fields: object) -> None:
    if os.getpid() != OWN_PID:  # a package has forked
        os._exit(0)
    os.write(ANSWERS, ("\nenvdoctor-answer:" + ascii(fields) + "\n").encode("ascii"))


def leave_cuda_alone(event: str, arguments: "tuple[object, ...]") -> None:
    if event == "ctypes.dlsym" and arguments[1] == "cuInit":
        raise NeedsDeep("importing it starts CUDA, so that needs --deep")


def frames_of(failure: BaseException) -> "list[tuple[Any, int]]":
    frames, step = [], failure.__traceback__
    while step:
        if not step.tb_frame.f_code.co_filename.startswith((OWN_FOLDER, "<")):
            frames.append((step.tb_frame, step.tb_lineno))
        step = step.tb_next
    return frames[-60:]


def source_line(frame: "Any", line: int) -> str:
    try:
        with open(frame.f_code.co_filename, encoding="latin-1") as file:
            return file.readlines()[line - 1]
    except (OSError, IndexError, TypeError):
        return ""


def lacking_in(failure: BaseException) -> "tuple[str, str] | None":
    """Returns the kind and dotted name of what the exception says is not there."""
    import re

    text, frames = str(failure), frames_of(failure)
    if isinstance(failure, ModuleNotFoundError) and failure.name:
        return "module", failure.name
    named = re.match(r"cannot import name '(\w+)'(?: from '([\w.]+)')?( from partial)?", text)
    if isinstance(failure, ImportError) and named and not named.group(3):
        # Python 3.6 does not say from where.
        written = re.match(r"\s*from (\w[\w.]*)", source_line(*frames[-1])) if frames else None
        module = named.group(2) or (written and written.group(1))
        return ("name", module + "." + named.group(1)) if module else None
    if isinstance(failure, AttributeError):
        frame: "Any" = frames[-1][0] if frames else None
        hook = frame.f_globals.get("__getattr__") if frame else None
        if hook and frame.f_code == getattr(hook, "__code__", ""):  # which words it its own way
            name = frame.f_locals.get(frame.f_code.co_varnames[0])
            return "name", "{}.{}".format(frame.f_globals["__name__"], name)
        named = re.match(r"module '?([\w.]+)'? has no attribute '?(\w+)", text)
        if named:
            return "name", ".".join(named.groups())
    return None


def definer_in(failure: BaseException) -> str:
    """Returns the other package's module that defines the class or function in the message."""
    import re

    named = re.match(
        r"(?:type object )?'(\w+)' (?:object )?has no attr|(\w+)[\w.]*\(\) ", str(failure)
    )
    frames = frames_of(failure)
    if not (named and frames and isinstance(failure, (AttributeError, TypeError))):
        return ""
    name, frame = named.group(1) or named.group(2), frames[-1][0]
    own = (str(frame.f_globals.get("__name__")).partition(".")[0], "builtins")
    values = [getattr(failure, "obj", None), *frame.f_locals.values(), *frame.f_globals.values()]
    values += [vars(value).get(name) for value in values if type(value) is type(sys)]
    for value in values:
        is_definition = issubclass(type(value), (type, type(answer)))
        definition: "Any" = value if is_definition else type(value)
        if definition.__name__ == name:
            for base in getattr(definition, "__mro__", [definition]):
                if str(base.__module__).partition(".")[0] not in own:
                    return str(base.__module__)
    return ""


def modules_used_at(frame: "Any", line: int) -> "tuple[str, ...]":
    """Returns the modules of the things that a line names."""
    import re

    values = (frame.f_globals.get(word) for word in re.findall(r"\w+", source_line(frame, line)))
    return tuple(
        str(value.__name__ if type(value) is type(sys) else value.__module__)
        for value in values
        if issubclass(type(value), (type, type(answer))) or type(value) is type(sys)
    )


def describe(failure: BaseException) -> "dict[str, object]":
    chain = [failure]
    while len(chain) < 10 and (chain[-1].__cause__ or chain[-1].__context__):
        chain.append(chain[-1].__cause__ or chain[-1].__context__ or failure)
    texts = ["{}: {}".format(type(error).__name__, error)[:8000] for error in chain]
    frames = frames_of(failure)
    files = ["{}:{}".format(frame.f_code.co_filename, line) for frame, line in frames]
    lacking = None
    for depth, error in enumerate(chain):
        lacking = lacking_in(error)
        if lacking:
            frames += [frame for cause in chain[1 : depth + 1] for frame in frames_of(cause)]
            break
    try:
        definer = definer_in(failure)
        used = tuple(name for frame in frames[:-4:-1] for name in modules_used_at(*frame))
    except Exception:  # an odd class or frame
        definer, used = "", ()
    return {
        "outcome": "exception",
        "definer": definer,
        "used": used,
        "text": texts[0],
        "causes": tuple(texts[1:]),
        "missing": failure.name if isinstance(failure, ModuleNotFoundError) else None,
        "files": tuple(files[-30:]),
        "lacking": lacking,
        "frames": [
            (
                frame.f_code.co_filename,
                line,
                str(frame.f_globals.get("__name__")),
                frame.f_code.co_name,
                source_line(frame, line)[:1] in (" ", "\t"),
            )
            for frame, line in frames
        ],
    }


def patch(dotted: str, value: str) -> None:
    """Gives a module the attribute that the script gives it, if it lacks one."""
    owner, _, name = dotted.rpartition(".")
    try:
        target = trial_names.look_up(owner, True)
        new = trial_names.look_up(value, True) if "." in value else trial_names.UNKNOWN
        if trial_names.UNKNOWN not in (target, new) and name not in dir(target):
            setattr(target, name, new)
    except Exception:
        pass


def take(kind: str, name: str, detail: "Any") -> "dict[str, object] | None":
    """Returns how the step failed, if it did."""
    try:
        if kind == "import":
            __import__(name)
        elif kind == "from" and name in sys.modules:
            exec("from {} import {}".format(name, detail), {})
        elif kind == "variable":
            os.environ[name] = detail
        elif kind == "default":
            os.environ.setdefault(name, detail)
        elif kind == "patch":
            patch(name, detail)
        elif kind == "calls":
            return dict(trial_calls.failure_in_calls(detail)) or None
        elif kind in ("use", "peek"):
            found = trial_names.look_up(name, kind == "use")
            if found is trial_names.UNKNOWN:
                return {"outcome": "untried"}
            refused = trial_keywords.refused_keywords(found, list(detail))
            if refused:
                raise trial_names.Lacking("keyword", ", ".join(refused))
    except trial_names.Lacking as lacking:
        return {"outcome": "exception", "lacking": lacking.args}
    except NeedsDeep as reason:
        return {"outcome": "untried", "text": str(reason)}
    except BaseException as failure:
        classes = type(failure).__mro__
        if kind != "import" or not any(caught.__name__ in detail for caught in classes if detail):
            return describe(failure)
    return None


def loaded_files(guards: "Any") -> "list[str]":
    files = set(guards.files_read)
    for module in list(sys.modules.values()):
        try:
            file = object.__getattribute__(module, "__dict__").get("__file__")  # wakes no lazy one
        except AttributeError:
            continue
        if isinstance(file, str):
            files.update((file, os.path.dirname(file)))
    if os.path.exists("/proc/self/maps"):
        with open("/proc/self/maps", "rb") as maps:
            rows = [os.fsdecode(row).rstrip("\n").split(None, 5) for row in maps]
        files.update(row[5] for row in rows if row[5:] and row[5].startswith("/"))
    return sorted(set(filter(None, map(guards.unmirrored, files))))


def main() -> None:
    text = sys.argv[1]
    if text.startswith("@"):
        with open(text[1:]) as file:
            text = file.read()
    request = literal_eval(text)
    # The round trip gives a Python in the C locale the file names that it expects.
    if os.name != "nt" and sys.getfilesystemencoding() == "ascii":
        for key in ("path", "project", "environment"):
            request[key] = [os.fsdecode(p.encode("utf-8", "surrogateescape")) for p in request[key]]
    if request["bytecode"]:
        sys.path.insert(0, OWN_FOLDER)
        __import__("trial_bytecode").share_through(request["bytecode"])
    sys.path[:], sys.argv[:] = request["path"], [request["script"]]
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    request["environment"].append(OWN_FOLDER)
    guards = trial_guards.Guards(request, answer)
    guards.start()
    if not request["deep"]:
        sys.meta_path.insert(0, NoJittor)
        if not request["mirrors"] and hasattr(sys, "addaudithook"):
            sys.addaudithook(leave_cuda_alone)
    for index, step in enumerate(request["steps"]):
        answer("start", index)
        failure = take(*step)
        if failure:
            answer("failed", index, failure)
    files = loaded_files(guards) if request["mirrors"] else []
    answer("done", files, sorted(guards.variables_read))
    os._exit(0)  # without waiting for the packages' threads and exit handlers


main()
