"""The `dcpfast` command."""

from dcpfast.check import check
from dcpfast.cli.options import command_line
from dcpfast.predict import predict
from dcpfast.reproduce import reproduce
from dcpfast.train import train

app = command_line(train, predict, reproduce, check)


@app.callback(no_args_is_help=True)
def main() -> None:
    """Deep clustering of attributed graphs."""


if __name__ == "__main__":
    app()
