"""Self-contained HTML. Every string is escaped unless this module made it."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files

from rayjobs.reports import charts

# Even markup that slipped through could run nothing and fetch nothing.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Html(str):
    """Markup that is safe as it stands. Joined or formatted with other text, it becomes plain text again."""


def join(parts: Iterable[str]) -> Html:
    return Html("".join(part if isinstance(part, Html) else escape(part) for part in parts))


def tag(name: str, *content: str, **attributes: str) -> Html:
    """An element. `class_` stands for `class`."""
    listed = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items())
    return Html(f"<{name}{listed}>{join(content)}</{name}>")


def paragraph(*content: str) -> Html:
    return tag("p", *content)


def note(text: str) -> Html:
    return tag("p", text, class_="note")


def caution(text: str) -> Html:
    return tag("p", tag("strong", "Caution. "), text, class_="caution")


def subheading(text: str) -> Html:
    return tag("h3", text)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], *, text_columns: int = 1) -> Html:
    """The first `text_columns` hold words; the rest hold numbers and are set to the right."""

    def line(cell: str, values: Sequence[str]) -> Html:
        words = (tag(cell, value) for value in values[:text_columns])
        numbers = (tag(cell, value, class_="number") for value in values[text_columns:])
        return tag("tr", *words, *numbers)

    body = tag("tbody", *(line("td", row) for row in rows))
    return tag("div", tag("table", tag("thead", line("th", header)), body), class_="table")


def figure(drawing: charts.Drawing, name: str, caption: str) -> Html:
    """A chart with its name, which is also its text for screen readers, and how to read it."""
    picture = base64.b64encode(charts.render(drawing, "svg")).decode()
    image = Html(f'<img alt="{escape(name)}" src="data:image/svg+xml;base64,{picture}">')
    return tag("figure", image, tag("figcaption", tag("strong", f"{name}. "), caption))


def document(title: str, byline: str, opening: Sequence[Html], sections: Mapping[str, Sequence[Html]]) -> str:
    """A whole page: the opening, links to the sections, and those sections that have any content."""
    filled = {heading: "-".join(heading.lower().split()) for heading, parts in sections.items() if parts}
    style = Html(files(__package__).joinpath("style.css").read_text(encoding="utf-8"))
    head = tag(
        "head",
        Html('<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'),
        Html(f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'),
        Html('<link rel="icon" href="data:,">'),
        tag("title", title),
        tag("style", style),
    )
    main = tag(
        "main",
        tag("h1", title),
        tag("p", byline, class_="byline"),
        tag("section", *opening, id="finding"),
        tag("nav", *(tag("a", heading, href=f"#{anchor}") for heading, anchor in filled.items())),
        *(
            tag("section", tag("h2", heading), *sections[heading], id=anchor)
            for heading, anchor in filled.items()
        ),
    )
    return f"<!DOCTYPE html>\n{tag('html', head, tag('body', main), lang='en')}\n"
