"""The `dcpfast` command."""

from dcpfast.train import command_line

app = command_line()


@app.callback(no_args_is_help=True)
def main() -> None:
    """Deep clustering of attributed graphs."""


if __name__ == "__main__":
    app()
