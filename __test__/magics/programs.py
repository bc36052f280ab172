"""Seeded programs that Python accepts, and that are full of what looks like a magic."""

import random

BAIT = ["!ls", "%cd /", "%%bash", "x = !pwd", "x = %pwd", "len?", "??len", "# (", "[", "{x}", "$x", "\u2028", "\f", " "]
OPERANDS = ["time", "cd", "pwd", "who", "7"]
PREAMBLE = "time, cd, pwd, who = 2, 3, 4, 5\nseen = []\n"


def string(dice):
    quote = dice.choice(["'", '"', "'''", '"""'])
    other = '"' if quote[0] == "'" else "'"
    parts = [*BAIT, other, other * 3, "\\" + quote[0], "\\\\", "\\\n", *(["\n"] * 8 if len(quote) == 3 else [])]
    return dice.choice(["", "r", "u"]) + quote + "".join(dice.choices(parts, k=dice.randrange(8))) + quote


def comment(dice):
    return "# " + "".join(dice.choices([*BAIT, "'", '"""', "\\"], k=3))


def expression(dice, depth=0):
    kind = dice.randrange(6 if depth < 2 else 4)
    left, right = dice.choices(OPERANDS, k=2)
    operator = dice.choice(["%", "% ", "!=", "!= "])
    if kind == 0:
        return f"({left} {dice.choice(['', comment(dice)])}\n{' ' * dice.randrange(3)}{operator}{right})"
    if kind == 1:
        return f"{left} \\\n{operator}{right}"
    if kind == 2:
        return f"f'''{{{left}=!r}}\n!{{{right}!s}}'''"
    if kind == 3:
        return string(dice)
    first, second = expression(dice, depth + 1), expression(dice, depth + 1)
    return f"[{first},\n{second}]" if kind == 4 else f"dict(a={first},\nb={second})"


def statement(dice):
    value = expression(dice)
    return dice.choice(
        [
            f"x = {value}\nseen.append(x)",
            f"x={value}; seen.append(x) {comment(dice)}",
            f"if time !=cd:\n\tseen += {value},",
            f"def f(a={value}):\n    {string(dice)}\n    return a\nseen.append((f(), f.__code__.co_firstlineno))",
            f"{comment(dice)}\nn = 9\nn %=time\nseen.append(n)",
        ]
    )


def programs(seed, count):
    """Pairs of a program and the `repr` of what it leaves in `seen`, according to Python itself."""
    dice = random.Random(seed)
    for _ in range(count):
        source = PREAMBLE + "\n".join(statement(dice) for _ in range(4))
        source = source.replace("\n", dice.choice(["\n", "\n", "\r\n"]))
        names = {}
        exec(source, names)
        yield source, repr(names["seen"])
