"""Results as Markdown, ready for the docs."""


def print_table(title, rows):
    """The first row is the header. Each is printed as it comes, since the next may take minutes."""
    print(f"\n{title}\n")
    for number, row in enumerate(rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
        if not number:
            print("|" + "---|" * len(row))
