"""Users' text, made safe to show."""


def one_line(text: str) -> str:
    """Line breaks and control characters are spelt out, so a name cannot start a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
