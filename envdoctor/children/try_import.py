"""Imports modules in order, and answers how the last one went. `Importer` runs it."""

import sys

del sys.path[0]

import os
from ast import literal_eval

ANSWERS = os.dup(1)  # a package may close or redirect stdout
CACHES = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "MPLCONFIGDIR", "NUMBA_CACHE_DIR", "HF_HOME")
LOCAL_HOSTS = (None, "", "localhost", "127.0.0.1", "::1")


def answer(**fields: object) -> None:
    os.write(ANSWERS, ("\nenvdoctor-answer:" + ascii(fields) + "\n").encode("ascii"))


def finish(**fields: object) -> None:
    answer(**fields)
    os._exit(0)  # without waiting for the package's threads and exit handlers


class NoJittor:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name in ("jittor", "jittor_utils"):
            finish(outcome="untried", text="importing Jittor compiles it, so that needs --deep")


def stay_offline(event: str, arguments: "tuple[object, ...]") -> None:
    if event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event == "socket.getaddrinfo":
        host = arguments[0]
    else:
        return
    if host not in LOCAL_HOSTS:
        raise OSError("envdoctor's trial import has no network")


def leave_cuda_alone(event: str, arguments: "tuple[object, ...]") -> None:
    if event == "ctypes.dlsym" and arguments[1] == "cuInit":
        finish(outcome="untried", text="importing it starts CUDA, so that needs --deep")


def send_caches_to(scratch: str) -> None:
    # Keras reads its back end from its folder, and writes there only if it finds no settings.
    keras = os.environ.get("KERAS_HOME") or os.path.expanduser(os.path.join("~", ".keras"))
    if not os.path.exists(os.path.join(keras, "keras.json")):
        keras = os.path.join(scratch, "keras")
    os.environ["KERAS_HOME"] = keras
    os.environ.setdefault("JITTOR_HOME", os.path.expanduser("~"))  # or it compiles from nothing
    os.environ.update(HOME=scratch, USERPROFILE=scratch, PYTHONDONTWRITEBYTECODE="1")
    os.environ.update({name: os.path.join(scratch, name.lower()) for name in CACHES})


def describe(failure: BaseException) -> "dict[str, object]":
    chain = [failure]
    while len(chain) < 10:
        cause = chain[-1].__cause__ or chain[-1].__context__
        if cause is None:
            break
        chain.append(cause)
    texts = ["{}: {}".format(type(error).__name__, error)[:8000] for error in chain]
    files = []
    frame = failure.__traceback__
    while frame:
        file = frame.tb_frame.f_code.co_filename
        if file != __file__ and not file.startswith("<"):
            files.append("{}:{}".format(file, frame.tb_lineno))
        frame = frame.tb_next
    return {
        "text": texts[0],
        "causes": tuple(texts[1:]),
        "missing": failure.name if isinstance(failure, ModuleNotFoundError) else None,
        "files": tuple(files[-30:]),
    }


def main() -> None:
    request = literal_eval(sys.argv.pop(1))
    # The round trip gives a Python in the C locale the file names that it expects.
    recode = os.name != "nt" and sys.getfilesystemencoding() == "ascii"
    sys.path[:] = [
        os.fsdecode(entry.encode("utf-8", "surrogateescape")) if recode else entry
        for entry in request["path"]
    ]
    send_caches_to(request["scratch"])
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    watch = getattr(sys, "addaudithook", lambda hook: None)  # Python 3.8 and later
    watch(stay_offline)
    if not request["deep"]:
        watch(leave_cuda_alone)
        sys.meta_path.insert(0, NoJittor)
    for module in request["modules"][:-1]:
        try:
            __import__(module)
        except Exception:
            pass
    answer(started=True)
    try:
        __import__(request["modules"][-1])
        for name in request["names"]:
            exec("from {} import {}".format(request["modules"][-1], name), {})
    except BaseException as failure:
        finish(outcome="exception", **describe(failure))
    finish(outcome="imported")


main()
