"""The `dcpfast` command."""

from dcpfast.check import check
from dcpfast.cli.options import command_line
from dcpfast.cut import cut
from dcpfast.predict import predict
from dcpfast.reproduce import reproduce
from dcpfast.train import train

app = command_line(train, cut, predict, reproduce, check)


@app.callback(no_args_is_help=True)
def main() -> None:
    """Deep clustering of attributed graphs."""


if __name__ == "__main__":
    app()
