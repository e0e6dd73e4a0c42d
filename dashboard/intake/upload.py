"""An uploaded table and the settings that it is read with. The settings are the one truth: controls change them."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from ctp_engine import Cohort, read_cohort
from ctp_engine.tables import Table, TableSettings, open_table, suggest_keys

NO_ROLES: dict[str, Any] = {"features": None, "static": (), "treatments": ()}


@dataclass(eq=False, repr=False)
class Upload:
    name: str
    data: bytes
    settings: TableSettings = field(default_factory=TableSettings)
    key: str = field(default_factory=lambda: secrets.token_hex(6))  # for widget keys
    _latest: dict[str, tuple[object, Any]] = field(default_factory=dict)
    _of_sheets: dict[str, TableSettings] = field(default_factory=dict)

    def change(self, **fields: Any) -> None:
        self.settings = replace(self.settings, **fields)

    def start_over(self, settings: TableSettings) -> None:
        self.settings, self.key = settings, secrets.token_hex(6)
        self._latest.clear()

    def turn_to(self, sheet: str) -> None:
        """Each sheet keeps its own settings."""
        self._of_sheets[self.table().sheets[0]] = self.settings
        self.start_over(self._of_sheets.get(sheet, TableSettings(sheet=sheet)))

    def latest[Result](self, what: str, inputs: object, compute: Callable[[], Result]) -> Result:
        """`compute()`, reused while the inputs stay equal. Only one result of a kind is kept, as each can be large."""
        known = self._latest.get(what)
        if known is None or known[0] != inputs:
            known = self._latest[what] = (inputs, compute())
        result: Result = known[1]
        return result

    def table(self) -> Table:
        """The file's cells. An id and a time that the settings leave open are filled in with a guess."""
        id, time, sheet = self.settings.id, self.settings.time, self.settings.sheet
        table = self.latest("table", sheet, lambda: open_table(self.data, id, time, sheet))
        if id is None or time is None:
            guess = suggest_keys(table)
            self.change(id=id or guess[0], time=time or guess[1])
        return table

    def readable(self) -> list[str]:
        """The table's columns, and those that it last gave, such as its tests."""
        read = self._latest["all_columns"][1].visits.columns[2:] if "all_columns" in self._latest else ()
        return list(dict.fromkeys([*self.table().columns, *read]))

    def all_columns(self) -> Cohort:
        """Every column, read without roles."""
        table = self.table()
        # Once roles are confirmed the descriptions are being edited, and a slip in them must leave the page standing.
        settings = self.settings.without_endings()
        columns = settings.columns if settings.features is None else {}
        settings = replace(settings, **NO_ROLES, columns=columns, knowledge={})
        return self.latest("all_columns", settings, lambda: read_cohort(table, settings=settings))
