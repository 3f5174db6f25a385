"""Keeps credentials out of reports, which people paste into bug trackers."""

import functools
import os
import re

MASK = "***"
_SECRET_WORDS = ("TOKEN", "SECRET", "PASSWORD", "PASSWD", "API_KEY", "APIKEY", "ACCESS_KEY")
# SECRET_NAME and HF_TOKEN_PATH only say where a secret is.
_HARMLESS_ENDINGS = ("_NAME", "_PATH", "_FILE", "_DIR")
_SHORTEST_SECRET, _LONGEST_PLAIN_WORD = 8, 12
_PREFIXES = ("ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "AKIA")
# Folders start so too, as in hf_models_2024, but have no long unbroken run of characters.
_COMMON_PREFIXES = ("hf_", "pypi-", "sk-")
_SETTING = (
    r"token|secret|passw(?:or)?d|passphrase|credentials?"
    r"|(?:api|access|secret|private|account|license|wandb)[_-]?key"
)
_SETTING_HINTS = ("token", "secret", "passw", "passphrase", "key", "credential")
# Settings of a tokenizer, whose values are words of its vocabulary.
_NOT_A_TOKENIZER = "".join(f"(?<!{name}_)" for name in ("pad", "eos", "bos", "unk", "sep", "cls"))
# JSON inside JSON puts backslashes before its quotes.
_QUOTE = r"\\{0,8}['\"]"
_NEXT_WORD = rf"(?:{_QUOTE}, ?{_QUOTE}| {{1,4}}(?:{_QUOTE})?)"
_VALUE = r"[^\s'\"\\]"
# Each pattern runs only on text that holds one of its hints, which spares most runs the compile.
_PATTERNS = (
    (("://",), r"(://)(?!git@)[^/\s]{1,2000}(?=@)"),
    (("://",), r"(://)[^/\s:@\[]{1,200}:(?!\d*/)[^\s@]{1,2000}(?=@)"),  # a password with a slash
    (("/t/",), r"(/t/)[a-z]{2}-[\w-]{20,}"),
    (("bearer ",), r"(Bearer )[\w.~+/=-]{8,}"),
    (
        ("authorization",),
        rf"(?i)(authorization(?:{_QUOTE})?[:=,] ?b?(?:{_QUOTE})?"
        rf"(?:basic|token|bearer|key) ){_VALUE}+",
    ),
    (
        (*_SETTING_HINTS, "sig", "auth"),
        # A version is no secret: conda writes tiktoken=0.5.1.
        rf"(?i)((?:{_SETTING}|signature|[?&](?:sig|key|auth))=)(?!=|\d{{1,4}}\.[\d*])[^&\s'\"]+",
    ),
    (
        _SETTING_HINTS,
        rf"(?i)({_NOT_A_TOKENIZER}(?:{_SETTING})(?:{_QUOTE})? ?[=:] ?b?{_QUOTE})"
        r"[^\s'\"<\[\\]{6,}",
    ),
    # Without quotes, a word of prose, a number, a path or a call can follow the same name.
    (
        _SETTING_HINTS,
        rf"(?i)({_NOT_A_TOKENIZER}(?:{_SETTING})(?:: {{1,20}}| {{1,20}}= {{0,20}}))"
        rf"(?!(?-i:[A-Z]?[a-z]{{1,12}})\b(?![-+/])|[\d.]{{1,7}}(?!\w)|[/~<\[$]|[\w.]{{1,80}}[(\[])"
        r"[^\s'\"\\,;]{6,}",
    ),
    (_SETTING_HINTS, rf"(?i)(--[\w-]{{0,40}}(?:{_SETTING}){_QUOTE}, ?{_QUOTE})(?!-){_VALUE}+"),
    (
        _SETTING_HINTS,
        rf"(?i)(--[\w-]{{0,40}}(?:{_SETTING}){_NEXT_WORD})"
        rf"(?!-|(?-i:[a-z]{{1,12}})\b(?![-+/])){_VALUE}{{8,}}",
    ),
    (
        ("login",),
        rf"((?:wandb|swanlab)(?:\.exe)?{_NEXT_WORD}login(?:{_NEXT_WORD}--[\w-]{{1,20}}){{0,3}}"
        rf"{_NEXT_WORD}|login\((?:key=)?{_QUOTE})(?!-|[a-z]{{1,12}}\b(?!-))[\w-]{{8,}}",
    ),
    # Short options hold a password only for these programs.
    (
        ("login", "sshpass"),
        rf"((?:(?:docker|podman|helm|registry){_NEXT_WORD}login|sshpass)[^\n|;&]{{0,200}}?"
        rf"(?<![\w-])-p{_NEXT_WORD}){_VALUE}+",
    ),
    (("mysql",), rf"(mysql\w{{0,9}}\b[^\n|;&]{{0,200}}?(?<![\w-])-p){_VALUE}+"),
    (
        ("curl",),
        rf"(curl\b[^\n|;&]{{0,400}}?(?<![\w-])(?:-u|--user){_NEXT_WORD}[^\s:'\"]{{0,200}}:){_VALUE}+",
    ),
    (("cookie",), rf"(?i)(\bcookie(?:{_QUOTE})?: ?b?(?:{_QUOTE})?)[\w.-]{{1,80}}=[^'\"\\\n]+"),
    (_PREFIXES, rf"\b({'|'.join(_PREFIXES)})(?=[\w-]{{0,200}}[A-Z0-9])[\w-]{{16,}}"),
    (
        _COMMON_PREFIXES,
        rf"\b({'|'.join(_COMMON_PREFIXES)})(?=[\w-]{{0,200}}[A-Z0-9])"
        r"(?=[\w-]{0,200}[A-Za-z0-9]{16})[\w-]+",
    ),
)


def redact(text: str) -> str:
    """Masks URL logins, well-known token shapes and the values of secret variables."""
    for secret in _secret_values():
        text = text.replace(secret, MASK)
    lowered = text.lower()
    for hints, pattern in _PATTERNS:
        if any(hint in lowered or hint in text for hint in hints):
            text = re.sub(pattern, rf"\g<1>{MASK}", text)
    return text


@functools.cache
def _secret_values() -> list[str]:
    """Returns the secret variables' values, longest first, since one may hold another."""
    values = (value for name, value in os.environ.items() if _holds_secret(name.upper(), value))
    return sorted(values, key=len, reverse=True)


def _holds_secret(name: str, value: str) -> bool:
    named = any(word in name.replace("TOKENIZER", "") for word in _SECRET_WORDS)
    if not named or name.endswith(_HARMLESS_ENDINGS) or os.path.isabs(value):
        return False
    # Masking the `postgres` of POSTGRES_PASSWORD=postgres in every path would give it away.
    plain_word = value.isalpha() and value.islower() and len(value) <= _LONGEST_PLAIN_WORD
    return len(value) >= _SHORTEST_SECRET and not plain_word
