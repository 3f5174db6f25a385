import pytest
from hypothesis import given
from hypothesis import strategies as st

from envdoctor_checks.packages.metadata.legacy_text import EncodingHints, locale_codecs, read_legacy

SAMPLES = {
    "gbk": [
        "张三",
        "李明",
        "王小伟",
        "中文分词工具",
        "北京大学",
        "一个用于深度学习的工具包，支持多卡训练。",
    ],
    "shift_jis": ["山田太郎", "テスト", "日本語の形態素解析ツールです。", "表示ソフト"],
    "euc_jp": ["日本語の形態素解析ツールです。", "やまだ たろう"],
    "big5": ["張三", "陳大文", "繁體中文斷詞工具", "這是一個深度學習的套件，支援多種模型。"],
    "euc_kr": ["홍길동", "김철수", "한국어 형태소 분석기", "딥러닝을 위한 도구입니다."],
    "cp1251": ["Иван Петров", "Иван", "Библиотека для обработки текста", "Олексій Їжак"],
    "koi8-r": ["Иван Петров"],
    "latin-1": ["José García", "Müller", "François Léger", "Ångström", "© 2019 Søren", "São João"],
    "cp1252": ["It’s a “tool” – really"],
    "cp1250": ["Łukasz Wałęsa"],
    "utf-16": ["张三", "plain"],
    "utf-16-le": ["plain"],
    "utf-8-sig": ["张三"],
}


@pytest.mark.parametrize(("codec", "words"), [(c, w) for c in SAMPLES for w in SAMPLES[c]])
def test_a_name_alone_is_enough_to_tell_the_codec(codec, words):
    text = f"Name: demo\r\nAuthor: {words}\r\n"
    assert read_legacy(text.encode(codec), EncodingHints()).text == text


def test_the_locale_decides_what_the_characters_cannot():
    content = "Author: 山田\n".encode("euc_jp")
    assert "山田" not in read_legacy(content, EncodingHints()).text
    japanese = locale_codecs("UTF-8", {"LANG": "ja_JP.UTF-8"})
    assert "山田" in read_legacy(content, EncodingHints(japanese)).text


def test_a_rare_codec_is_taken_only_on_evidence():
    content = "Author: Γιώργος\n".encode("cp1253")
    assert read_legacy(content, EncodingHints()).codec != "cp1253"
    assert (
        read_legacy(content, EncodingHints(locale_codecs("", {"LANG": "el_GR"}))).codec == "cp1253"
    )


def test_a_stray_control_character_does_not_make_a_description_binary():
    text = "Name: demo\nVersion: 1.0\nSummary: A tool\n\n学习率 $\alpha$ 的中文说明\n"
    assert read_legacy(text.encode("gbk"), EncodingHints()).text == text


def test_a_western_locale_does_not_turn_chinese_into_accents():
    content = "Author: 中文分词工具\n".encode("gbk")
    assert "中文分词工具" in read_legacy(content, EncodingHints(locale_codecs("cp1252", {}))).text


def test_utf8_lines_stay_and_gbk_that_passes_for_utf8_does_not():
    content = "José\n说明\n".encode() + "目录\n中文工具\n".encode("gbk")
    assert read_legacy(content, EncodingHints()).text == "José\n说明\n目录\n中文工具\n"


def test_a_checkpoint_is_not_text():
    assert read_legacy(b"\x80\x02\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19.", EncodingHints()) is None


@given(st.binary(max_size=60))
def test_any_bytes_give_utf8_or_nothing(content):
    reading = read_legacy(content, EncodingHints())
    assert reading is None or b"\0" not in reading.text.encode()
