"""The output that writes a file for node_exporter's textfile collector."""

from collections.abc import Mapping

from tfmetrics.exporter._process import Process
from tfmetrics.exporter.exposition._page import Collection
from tfmetrics.exporter.options._options import Options
from tfmetrics.exporter.outputs._delivery import Delivery
from tfmetrics.exporter.outputs._own_file import OwnFile


def check(options: Options) -> None:
    Textfile(options.textfile).close()


def start(options: Options, process: Process) -> Delivery:
    return Delivery("textfile", Textfile(options.textfile), options, process)


class Textfile:
    """A .prom file, whose series are labelled with the file's name."""

    def __init__(self, path: str) -> None:
        self._file = OwnFile("textfile", path)
        self._follow_file()

    def _follow_file(self) -> None:
        self.shown = str(self._file.path)
        # node_exporter merges all files, and rejects duplicate series.
        self.identity: Mapping[str, str] = {"textfile": self._file.path.name}

    def send(self, collection: Collection) -> None:
        before = self._file.path
        self._file.renew()
        if self._file.path != before:  # the collection is labelled for the other file
            self._follow_file()
            raise OSError(f"another process has taken {before.name}, so this file is used instead")
        self._file.replace(collection.text())

    def close(self) -> None:
        self._file.close()
