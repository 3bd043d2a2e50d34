"""Passwords that a command takes by a short flag or by position. Long flags are found by their names."""

import re
from collections.abc import Iterator

from reverie._text.redaction.values import Secret, is_placeholder, is_unmistakable

_SPACE = r"(?:[ \t]|\\\r?\n){1,40}+"
#: The bounds keep the work for each program's name constant.
_ARGUMENT = r"""(?:"[^"\n]{0,400}+"|'[^'\n]{0,400}+'|[^\s|;&`]){1,400}+"""
_ARGUMENTS = rf"(?:{_SPACE}{_ARGUMENT}){{0,24}}?{_SPACE}"
_VALUE = r"""(?:\\?"(?P<double>[^"\n]{1,256}?)\\?"|'(?P<single>[^'\n]{1,256})'|(?P<bare>[^\s"'`\\;|]{1,256}+))"""
_USER = r"""["']?[^\s:%,/"']{0,128}+"""

#: Programs, and what comes between one's name and the password.
_RULES = {
    "mysql mysqldump mysqladmin mysqlimport mysqlcheck mysqlsh mariadb mariadb-dump 7z 7za 7zz rar unrar": (
        rf"{_ARGUMENTS}-p(?!(?:ort|assword|rotocol|rint0?|erm|rune|ath)\b)"
    ),
    "mongo mongosh mongodump mongorestore mongoexport mongoimport cqlsh cypher-shell useradd": rf"{_ARGUMENTS}-p[ =]++",
    "login": rf"(?=(?: \S+)? ++-){_ARGUMENTS}-p[ =]++",
    "net": rf"(?: user [^\s/]+| use{_ARGUMENTS}/user:\S+) (?=[^\s/]{{0,64}}\d)",
    "sshpass": rf"(?:{_SPACE}-v)?{_SPACE}-p *+",
    "redis-cli valkey-cli keydb-cli redis-benchmark": rf"{_ARGUMENTS}(?:-a|--pass|AUTH) ++",
    "sqlcmd bcp isql osql ipmitool mosquitto_pub mosquitto_sub zip unzip": rf"{_ARGUMENTS}-P *+",
    "ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami ldappasswd": rf"{_ARGUMENTS}-w *+",
    "curl": rf"{_ARGUMENTS}(?:-[A-Za-z]{{0,6}}[uU] *+|--(?:proxy-)?user[ =]++){_USER}:",
    "http https xh": rf"{_ARGUMENTS}(?:-a|--auth)[ =]{_USER}:",
    "smbclient rpcclient": rf"{_ARGUMENTS}(?:-U *+|--user[ =]){_USER}%",
    "xfreerdp": rf"{_ARGUMENTS}/p:",
    "lftp": rf"{_ARGUMENTS}-u {_USER},",
    "sqlplus expdp impdp": rf"(?: -\w+)? {_USER}/",
    "openssl": rf"{_ARGUMENTS}(?:-k |-pass(?:in|out|word)? pass:)",
    "keytool jarsigner": rf"{_ARGUMENTS}-\w{{0,4}}(?:store|key)pass ",
    "ssh-keygen": rf"{_ARGUMENTS}-[NP] ",
    "htpasswd": rf" -(?=\w*n)\w*b\w* {_ARGUMENT} |(?: -\w+)?? -\w*b\w*(?: -\w+)? {_ARGUMENT} {_ARGUMENT} ",
    "rabbitmqctl": rf" (?:add_user|change_password) {_ARGUMENT} ",
    "wpa_passphrase": rf" {_ARGUMENT} ",
    "requirepass masterauth": r" (?![a-z]{2,9}[ .,])",
    "convertto-securestring": r"(?: -String)? (?=[\"'])",
    "identified": r"(?i:(?: with \w+)? by) (?=')",
    "echo printf": (
        rf"(?: -n)? (?:(?={_ARGUMENT} ?\| ?(?:sudo -S|[^\n|]{{0,200}}--(?:password-)?stdin))"
        rf"|(?={_ARGUMENT} ?\| ?(?:sudo )?chpasswd){_USER}:)"
    ),
}
_AFTER = {program: between for programs, between in _RULES.items() for program in programs.split()}
#: A lower-case text with none of these holds no such command.
_CUES = (" -", "\t-", "|", '"-', "'-", "sqlplus", "dp ", "pass", "auth", "user", "securestring", "identified")
#: A call that takes a user and a password by position.
_LOGIN = re.compile(r"""(?:auth ?= ?|[Aa]uth|login)\((["'])[^"'\n]{1,128}\1, ?(["'])(?P<value>[^"'\n]{1,256})\2\)""")
#: The same in a sentence, as in "login: ana / X".
_PAIR = re.compile(
    r"\b(?:credentials|creds|log ?in)(?::| are| is| with| as) [\w.@-]{1,64}(?::| / )([^\s/\"'`]{1,128}?)[.,;]?(?!\S)",
    re.I,
)
#: Between two items of a list of arguments, as in `["mysql", "-pX"]`.
_LIST_SEPARATOR = re.compile(r"""["'],\s{0,40}["']""")
_FLAG_OR_PORTS = re.compile(r"-.*|[\d.]+(?::\d+)+|[A-Z]{1,8}|(?:flag|option|and|or|to|is|for|with)")


def find(text: str, lowered: str) -> Iterator[Secret]:
    """Yield the passwords that are given to known programs."""
    for login in _LOGIN.finditer(text) if "auth" in lowered or "login(" in lowered else ():
        if not is_placeholder(login["value"]):
            yield Secret(*login.span("value"), "password")
    for pair in _PAIR.finditer(text) if "cred" in lowered or "log" in lowered else ():
        if is_unmistakable("password", pair[1]):
            yield Secret(*pair.span(1), "password")
    if not any(cue in lowered for cue in _CUES):
        return
    text = _LIST_SEPARATOR.sub(lambda found: " " * len(found[0]), text)
    for program in (program for program in _AFTER if program in lowered):
        rule = re.compile(rf"(?:\.exe)?(?=[ \t])(?:{_AFTER[program]}){_VALUE}")
        # With the name before its look-behind, the search can skip ahead to it.
        for name in re.finditer(rf"{program}(?<![a-z\d_-]{program})", lowered):
            if found := rule.match(text, name.end()):
                group = str(found.lastgroup)
                value = found[group].rstrip(".,)") if group == "bare" else found[group]
                if value and not is_placeholder(value) and not _FLAG_OR_PORTS.fullmatch(value):
                    yield Secret(found.start(group), found.start(group) + len(value), "password")
