import bz2
import gzip
import io
import lzma
import random
import textwrap
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envdoctor.explain import diagnose_stream, diagnose_text, prefilter
from envdoctor.explain.catalog import installed_catalog

ERROR = (
    "RuntimeError: Expected all tensors to be on the same device, but found two: cuda:0 and cpu!"
)
LOG = f'训练开始\nTraceback (most recent call last):\n  File "训练.py", line 8, in main\n{ERROR}\n'
FOUND = "tensors-on-different-devices"
STEP = b"epoch 1 step 20 loss 0.25\n"


def read(data):
    return diagnose_stream(io.BytesIO(data))


SAVED = {
    **{name: LOG.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "gbk")},
    **{repr(end): LOG.replace("\n", end).encode() for end in ("\r\n", "\r\r\n", "\r")},
    "utf-16-le with CRLF": LOG.replace("\n", "\r\n").encode("utf-16-le"),
    **{module.__name__: module.compress(LOG.encode()) for module in (gzip, bz2, lzma)},
    "utf-16 in gzip": gzip.compress(LOG.encode("utf-16")),
}


@pytest.mark.parametrize("data", SAVED.values(), ids=SAVED)
def test_every_way_of_saving_gives_the_same_explanation(data):
    assert read(data) == diagnose_text(LOG)
    assert read(data).diagnoses[0].location == "训练.py:8"


@pytest.mark.parametrize(
    "prefix",
    [
        "[rank2]: ",
        "2025-01-02T03:04:05.678Z ",
        "Oct  4 15:02:41 node app[3]: ",
        " 7: ",
        "[1,2]<stderr>:",
        "\x1b[36m(RayTrainWorker pid=42)\x1b[0m ",
        "trainer-1  | ",
        "#12 3.456 ",
    ],
)
def test_a_launchers_prefix_hides_neither_a_bare_word_nor_a_wrapped_message(prefix):
    assert diagnose_text(f"{prefix}Killed\n").diagnoses[0].id == "killed"
    wrapped = "".join(f"{prefix}{row}\n" for row in textwrap.wrap(ERROR, 30))
    assert diagnose_text(wrapped).diagnoses[0].id == FOUND


@pytest.mark.parametrize(
    "frame",
    [
        "│ /job/train.py:8 in main          │",
        "File /job/train.py:8, in main(x)",
        "  File “/job/train.py”, line 8, in main",
        "\x1b[0;32mFile \x1b[1m/job/train.py:8\x1b[0m, in main()",
    ],
)
def test_frames_of_rich_and_jupyter_are_read(frame):
    assert diagnose_text(f"{frame}\n\n{ERROR}").diagnoses[0].location == "/job/train.py:8"


def test_jupyters_heading_is_not_a_second_error():
    heading = "JSONDecodeError          Traceback (most recent call last)"
    (diagnosis,) = diagnose_text(f"{heading}\n\nJSONDecodeError: Expecting value").diagnoses
    assert (diagnosis.line, diagnosis.count) == (3, 1)


def test_colours_inside_a_message_and_windows_quotes():
    assert diagnose_text(ERROR.replace("all", "\x1b[1;31mall\x1b[0m")).diagnoses[0].id == FOUND
    missing = "ModuleNotFoundError: No module named ‘_lzma’".encode("cp1252")
    assert read(missing).diagnoses[0].topic == "stdlib"


def test_a_redrawn_progress_bar_is_one_line():
    bar = "".join(f"\r{percent}%|██| {percent}/100" for percent in range(100))
    (diagnosis,) = diagnose_text(f"start\n{bar}\r{ERROR}\n").diagnoses
    assert (diagnosis.line, diagnosis.quote) == (2, ERROR)


@given(st.integers(40, 110))
def test_a_warning_is_found_wherever_the_terminal_cut_it(width):
    text = "WARNING: An NVIDIA GPU may be present here, but a CUDA-enabled jaxlib is not installed."
    cut = "\n".join(text[start : start + width] for start in range(0, len(text), width))
    assert diagnose_text(cut).diagnoses[0].id == "jax-cpu-build"


@given(st.integers(-150, 150))
def test_a_traceback_is_whole_across_the_end_of_a_block(shift):
    steps, rest = divmod(256 * 1024 + shift, len(STEP))
    (diagnosis,) = read(STEP * steps + b"." * rest + LOG.encode() + STEP * 2).diagnoses
    assert (diagnosis.line, diagnosis.count, diagnosis.location) == (steps + 4, 1, "训练.py:8")


def test_thousands_of_repeats_are_one_diagnosis_with_their_count():
    lines = (f"thread: [{n},0,0] Assertion `t >= 0 && t < n_classes` failed." for n in range(20000))
    (diagnosis,) = diagnose_text("\n".join(lines)).diagnoses
    assert (diagnosis.line, diagnosis.count) == (1, 20000)


def test_an_error_is_found_amid_binary_noise():
    noise = random.Random(0).randbytes(50_000)
    assert read(noise + f"\n{ERROR}\n".encode() + noise).diagnoses[0].id == FOUND


def test_an_archive_cut_short_is_read_as_far_as_it_goes():
    explanation = read(gzip.compress(LOG.encode() + random.Random(0).randbytes(9000))[:-500])
    assert explanation.diagnoses[0].id == FOUND
    assert "gzip archive could not be read to its end" in explanation.problems[0]


@pytest.mark.parametrize("filler", [STEP, STEP.replace(b"\n", b" ")], ids=["lines", "one line"])
def test_memory_does_not_grow_with_the_log(filler):
    installed_catalog()
    log = io.BytesIO(filler * 800_000 + ERROR.encode())
    tracemalloc.start()
    try:
        explanation = diagnose_stream(log)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert explanation.diagnoses[0].id == FOUND
    assert peak < len(log.getvalue()) / 2


@pytest.mark.parametrize("letters", ["0123456789abcdef", "ghijklmnopqrstuvwxyz"])
def test_a_new_hash_or_file_on_each_line_is_not_searched_each_time(monkeypatch, letters):
    catalog, searched = installed_catalog(), []
    search = catalog.keyword_starts
    monkeypatch.setattr(
        catalog, "keyword_starts", lambda text: search(searched.append(text) or text)
    )
    monkeypatch.setattr(prefilter, "_MEMORY", 100_000)
    names = ("".join(random.Random(n).choices(letters, k=12)) for n in range(30_000))
    log = "".join(f"step 1 loss 0.25 read /data/{name}.jpg\n" for name in names) + ERROR
    assert diagnose_text(log).diagnoses[0].id == FOUND
    assert sum(map(len, searched)) < len(log) / 3


PIECES = [b"\n", b"\r", b"\0", b"\xff\xfe", b"\x1f\x8b\x08", b"\x1b[", b"[rank1]:", b'File "', b" "]
PIECES += [
    b"Error: ",
    b"No module named ",
    b"cannot import name ",
    b" from ",
    b"module ",
    b"9" * 30,
]


@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=6), max_size=30).map(b"".join))
def test_any_bytes_are_read_and_lines_are_in_range(data):
    explanation = read(data)
    lines = [diagnosis.line for diagnosis in explanation.diagnoses + explanation.asides]
    assert all(1 <= line <= data.count(b"\n") + data.count(b"\r") + 1 for line in lines)
