import pytest

from envdoctor.explain import Kind, diagnose_text

SITE = "/env/lib/python3.11/site-packages"
ASSERTION = "Indexing.cu:9: block: [1,0,0] Assertion `srcIndex < srcSelectDimSize` failed."
CUDNN = "RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED"
SHAPES = "RuntimeError: mat1 and mat2 shapes cannot be multiplied (8x4 and 2x2)"
REMARK = "I port.cc:153] oneDNN custom operations are on."
STEPS = "\n".join(f"epoch 1 step {step} loss 0.{step}" for step in range(10))


def explain(*lines):
    return diagnose_text("\n".join(lines))


def ids(*lines):
    return [diagnosis.id for diagnosis in explain(*lines).diagnoses]


def traceback(*frames):
    rows = [f'  File "{path}", line 7, in {function}\n    work()' for path, function in frames]
    return "\n".join(["Traceback (most recent call last):", *rows])


@pytest.mark.parametrize("lines", [(ASSERTION, CUDNN), (CUDNN, "", ASSERTION)])
def test_a_cause_outranks_its_symptom_wherever_it_stands(lines):
    assert ids(*lines) == ["embedding-index", "cudnn-execution-failed"]


@pytest.mark.parametrize(
    ("callers", "blame"),
    [
        (["train.py"], "code"),
        (["train.py", f"{SITE}/oldlib/boxes.py"], "environment"),
        ([], "environment"),
    ],
)
def test_a_removed_name_is_blamed_on_the_frame_that_uses_it(callers, blame):
    frames = [(path, "main") for path in callers] + [(f"{SITE}/numpy/__init__.py", "__getattr__")]
    error = "AttributeError: module 'numpy' has no attribute 'float'."
    (diagnosis,) = explain(traceback(*frames), error).diagnoses
    assert (diagnosis.blame, diagnosis.topic) == (blame, "api-change")


def test_a_name_that_is_too_new_is_not_blamed_on_its_caller():
    error = "AttributeError: module 'PIL.Image' has no attribute 'Resampling'"
    assert explain(traceback(("train.py", "main")), error).diagnoses[0].blame == "environment"


def test_a_bare_symptom_is_undecided_and_names_an_experiment():
    (diagnosis,) = explain(CUDNN).diagnoses
    assert len(diagnosis.suspects) > 1 and "CPU" in diagnosis.experiment


def test_the_failing_rank_outranks_the_time_outs_and_keeps_its_own_frames():
    first = explain(
        "[rank0]: [E1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=1)",
        "[rank3]: Traceback (most recent call last):",
        '[rank3]:   File "model.py", line 12, in forward',
        '[rank1]:   File "other.py", line 99, in wait',
        f'[rank3]:   File "{SITE}/torch/nn/linear.py", line 5, in forward',
        f"[rank3]: {SHAPES}",
        "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:",
    ).diagnoses[0]
    assert (first.id, first.rank, first.location) == ("matrix-shapes", 3, "model.py:12")


def test_the_inner_error_outranks_pips_wrappers():
    assert ids(
        "  error: subprocess-exited-with-error",
        "      demo.c:1:10: fatal error: Python.h: No such file or directory",
        "  ERROR: Failed building wheel for demo",
    ) == ["python-headers-missing", "build-failed"]


def test_the_first_exception_of_a_chain_is_the_root():
    chain = "\nDuring handling of the above exception, another exception occurred:\n"
    assert ids("OSError: [Errno 28] No space left on device", chain, SHAPES)[0] == "disk-full"


def test_an_error_that_the_run_survived_yields_to_the_one_that_ended_it():
    assert ids("RuntimeError: CUDA out of memory.", STEPS, SHAPES)[0] == "matrix-shapes"


def test_harmless_lines_come_last():
    assert ids(REMARK, SHAPES) == ["matrix-shapes", "tensorflow-remark"]


@pytest.mark.parametrize(
    "earlier",
    [
        REMARK,
        "W cuda_driver.cc:271] failed call to cuInit: CUDA_ERROR_NO_DEVICE",
        f"RuntimeError: CUDA out of memory.\n{STEPS}",
    ],
)
def test_an_unknown_exception_is_not_blamed_on_what_came_before(earlier):
    frames = traceback(("train.py", "main"), (f"{SITE}/quux/a.py", "run"))
    explanation = explain(earlier, frames, "RuntimeError: quux")
    assert not explanation.diagnoses and explanation.asides
    assert explanation.last_exception.text == "RuntimeError: quux"
    own = explain(earlier, traceback(("train.py", "main")), "KeyError: 'quux'").diagnoses[0]
    assert (own.blame, own.location, own.quote) == ("code", "train.py:7", "KeyError: 'quux'")


def test_a_crash_without_a_message_is_not_called_harmless():
    explanation = explain(REMARK, "Aborted")
    assert not explanation.diagnoses and explanation.last_exception.line == 2
    assert ids(REMARK, "Aborted (core dumped)")[0] == "native-abort"


def test_a_warning_leads_only_when_it_explains_the_error():
    warning = "cuda.py:1: UserWarning: The NVIDIA driver on your system is too old"
    assert ids(warning, "RuntimeError: No CUDA GPUs are available")[0] == "driver-too-old"
    assert ids(warning, SHAPES)[0] == "matrix-shapes"


@pytest.mark.parametrize(
    ("wanted", "allocated", "free", "reserved", "expected", "figure"),
    [
        ("1.00", "14.00", "0.50", "14.50", "gpu-out-of-memory", "14 GiB"),
        ("1.00", "2.00", "0.50", "2.50", "gpu-held-by-others", "13 GiB"),
        ("1.00", "9.00", "0.50", "14.50", "gpu-memory-fragmented", "5.5 GiB"),
        ("90.00", "1.00", "14.00", "1.00", "gpu-allocation-exceeds-card", "90 GiB"),
    ],
)
def test_the_numbers_say_where_gpu_memory_went(wanted, allocated, free, reserved, expected, figure):
    opening = f"RuntimeError: CUDA out of memory. Tried to allocate {wanted} GiB"
    old = (
        f"{opening} (GPU 0; 16.00 GiB total capacity; {allocated} GiB already allocated; "
        f"{free} GiB free; {reserved} GiB reserved in total by PyTorch)"
    )
    new = (
        f"{opening}. GPU 0 has a total capacity of 16.00 GiB of which {free} GiB is free. Of the "
        f"allocated memory {allocated} GiB is allocated by PyTorch, and "
        f"{float(reserved) - float(allocated):.2f} GiB is reserved by PyTorch but unallocated."
    )
    for message in (old, new):
        (diagnosis,) = explain(message).diagnoses
        assert diagnosis.id == expected and figure in " ".join(diagnosis.details)


@pytest.mark.parametrize(
    ("caller", "origin", "expected"),
    [
        ("train.py", "/job/tokenizers.py", "file-hides-module"),
        ("train.py", f"{SITE}/tokenizers/__init__.py", "name-not-in-module"),
        (f"{SITE}/peft/a.py", f"{SITE}/tokenizers/__init__.py", "library-needs-other-version"),
    ],
)
def test_paths_say_whose_module_lacks_a_name(caller, origin, expected):
    error = f"ImportError: cannot import name 'Thing' from 'tokenizers' ({origin})"
    assert ids(traceback((caller, "<module>")), error) == [expected]


def test_a_librarys_import_that_lands_in_a_project_file_explains_any_exception():
    frames = ("train.py", "<module>"), (f"{SITE}/numpy/a.py", "<module>"), ("copy.py", "<module>")
    (diagnosis,) = explain(traceback(*frames), "KeyError: 'quux'").diagnoses
    assert diagnosis.cause.startswith("copy.py is imported in place of")


def test_only_a_known_name_gets_an_install_command():
    def commands(module):
        (diagnosis,) = explain(f"ModuleNotFoundError: No module named '{module}'").diagnoses
        return [fix.command for fix in diagnosis.fixes if fix.command]

    assert commands("sklearn") == ["python -m pip install scikit-learn"]
    assert commands("sklaern") == commands("$(touch x)") == []


def test_a_falling_loss_scale_is_harmless_until_it_collapses():
    falling = [
        f"Gradient overflow. Skipping step, reducing loss scale to {2.0**n}" for n in (9, -1)
    ]
    assert explain(falling[0]).diagnoses[0].blame == "harmless"
    assert explain(*falling).diagnoses[0].blame == "code"


def test_an_unknown_message_is_marked_as_a_guess():
    (diagnosis,) = explain("ValueError: the mask's shape should be square").diagnoses
    assert (diagnosis.topic, diagnosis.kind) == ("shape", Kind.GUESS)


@pytest.mark.parametrize(
    "log",
    [
        "",
        STEPS,
        "Test Error: 0.25\nMeanSquaredError: 0.5 - val_mean_absolute_error: 0.2",
        "best_loss: inf\nval_loss improved from inf to 0.3\nloss nanoGPT 0.2\nloss info: fine",
        "   a    b    c\n0  NaN  NaN  NaN",
        "Killed 0 stale workers\nprocessing errors.py\n0 errors, 0 failures",
        "NCCL INFO comm 0x1 rank 0 nranks 2 - Init COMPLETE\nUsing cuDNN 9.1 on CUDA 12.4",
        "        HW Slowdown : Not Active\n    OOMKilled: false",
        "Successfully installed numpy-2.1.0 torch-2.5.0",
        "Check failed: 0, passed: 12\nAssertions on shapes must match: on",
        "Defaulting to user installation\n[notice] A new release of pip is available: 24.0 -> 25.0",
        "Retrying after 'ReadTimeoutError(Read timed out.)'\nSuccessfully installed six-1.17",
        "Validation loss: inf -> 0.43\nper-class IoU: [0.9 nan nan nan 0.5]",
        "test_SIGILL PASSED\ntest_FileNotFoundError PASSED\nhandling SIGSEGV, SIGBUS",
        "RLIMIT_NPROC 4096\n0 uncorrectable ECC errors\nBuild settings: USE_CUDA=0",
        "-- Could NOT find MPI (missing: MPI_C_FOUND)\n-- Configuring done",
    ],
)
def test_an_ordinary_log_gets_no_diagnosis(log):
    explanation = explain(log)
    assert not explanation.diagnoses and not explanation.last_exception


@pytest.mark.parametrize(
    "quoted",
    [
        '    raise RuntimeError("CUDA out of memory")',
        '    12     hint = "CUDA out of memory"',
        '│ ❱ 12 │   hint = "CUDA out of memory"   │',
    ],
)
def test_source_code_in_a_traceback_is_not_a_message(quoted):
    assert ids(quoted, SHAPES) == ["matrix-shapes"]


def test_a_preamble_does_not_hide_the_loaders_reason():
    preamble = "Error: Can not import avx core while this file exists: core_avx.so"
    assert ids(preamble, "ImportError: version `CXXABI_1.3.8' not found") == ["libstdcxx-too-old"]


def test_a_driver_warning_leads_the_error_that_it_sets_off():
    warning = "UserWarning: CUDA initialization: The NVIDIA driver on your system is too old"
    error = "RuntimeError: Attempting to deserialize object on a CUDA device"
    assert ids(warning, error) == ["driver-too-old", "checkpoint-needs-missing-gpu"]


@pytest.mark.parametrize(
    ("script", "expected"),
    [("select.py", "file-hides-module"), ("train.py", "name-not-importable")],
)
def test_a_script_named_like_a_standard_module_breaks_its_imports(script, expected):
    frames = traceback((script, "<module>"), (f"{SITE}/torch/__init__.py", "<module>"))
    assert ids(frames, "AttributeError: 'module' object has no attribute 'cuda'") == [expected]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("F0101 pool.cc:12] Check failed: a == b (3 vs. 4) channels must agree", "shape-error"),
        ("  what():  the quux wants float32, but got int64", "type-error"),
        ("InvalidArgumentError (see above for traceback): class 9 exceeds 8", "range-error"),
    ],
)
def test_a_failed_check_in_compiled_code_is_guessed_by_its_words(line, expected):
    assert ids(line) == [expected]


def test_a_known_message_is_not_outranked_by_the_text_of_its_check():
    hint = "  [Hint: Expected dims == 4, but received dims:3 != 4:4.]"
    assert ids(hint) == ["shape-error"]
    assert ids("CUDNN_STATUS_EXECUTION_FAILED", hint) == ["cudnn-execution-failed"]


def test_only_the_exception_that_python_ignored_is_harmless():
    ignored = "Exception ignored in: <function Reader.__del__ at 0x7f00>"
    error = "TypeError: 'NoneType' object is not callable"
    assert ids(ignored, error) == ["error-while-exiting"]
    assert ids(error) == ids(error, ignored, error) == ids(ignored, error, "", error) == []


@pytest.mark.parametrize(
    ("free", "expected"), [(9 * 10**6, "no-room-for-cudnn"), (9 * 10**9, "cudnn-did-not-start")]
)
def test_free_memory_tells_why_cudnn_did_not_start(free, expected):
    failure = "E0101 Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR"
    assert ids(failure, f"E0101 Memory usage: {free} bytes free")[0] == expected


def test_a_placeholder_in_tensorflows_debug_note_is_harmless():
    note = (
        "Executor start aborting (this does not indicate an error and you can ignore this message)"
    )
    assert ids(f"{note}: You must feed a value for placeholder tensor") == ["tensorflow-remark"]
