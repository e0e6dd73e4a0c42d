"""What a fit would do with an upload: the confirmed or suggested roles, and whether it could start."""

from dataclasses import dataclass, replace
from typing import Any, Self

from ctp_engine import Cohort, InputError, Knowledge, Schema, fit_cost, read_cohort
from ctp_engine.cohort import ROLE_KEYS, RoleDecision, require_enough, suggest_roles, with_suggested_roles
from ctp_engine.tables import TableSettings

from .upload import Upload


@dataclass(frozen=True)
class FitPlan:
    upload: Upload
    settings: TableSettings  # with every role spelled out, so that `ctp fit --settings` does the same
    suggested: dict[str, RoleDecision]
    cohort: Cohort  # all the columns, if the chosen ones cannot be read
    schema: Schema | None
    cost: str
    error: InputError | None

    @classmethod
    def of(cls, upload: Upload, feedback: bool) -> Self:
        all_columns = upload.all_columns()
        suggested = upload.latest("suggested", all_columns, lambda: suggest_roles(all_columns))
        settings = with_suggested_roles(upload.settings, suggested)
        bare = replace(settings, knowledge={})  # so that adding a link does not read the table again
        cohort, schema, cost, error = all_columns, None, "", None
        try:
            cohort = chosen = upload.latest("cohort", bare, lambda: read_cohort(upload.table(), settings=bare))
            schema = upload.latest("schema", chosen, lambda: Schema.infer(chosen))
            upload.latest("enough", chosen, lambda: require_enough(chosen))
            cost = upload.latest("cost", chosen, lambda: str(fit_cost(chosen)))
            if any(settings.knowledge.values()):
                Knowledge.of(settings.knowledge).constraints(schema, feedback)
        except InputError as refusal:
            error = refusal
        return cls(upload, settings, suggested, cohort, schema, cost, error)

    @property
    def used(self) -> list[str]:
        return [name for role in ROLE_KEYS for name in getattr(self.settings, role)]

    @property
    def notes(self) -> list[str]:
        """Those of reading, and why each column that has no role was left out."""
        taken = (*self.used, self.settings.end, self.settings.status)
        unused = {name: each.reason for name, each in self.suggested.items() if not each.role and name not in taken}
        left_out = [f"Column '{name}' was set aside: {reason}." for name, reason in unused.items()]
        return list(dict.fromkeys([*self.cohort.notes, *left_out, *(self.schema.notes if self.schema else ())]))

    def change(self, **fields: Any) -> None:
        """Any change confirms the roles as they are shown."""
        self.upload.change(**{role: getattr(self.settings, role) for role in ROLE_KEYS} | fields)
