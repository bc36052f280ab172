def line_of(text: str, part: str) -> int:
    return text.count("\n", 0, text.index(part)) + 1
