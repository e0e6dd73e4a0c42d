"""What a fit would do with an upload: the confirmed or suggested roles, and whether it could start."""

from dataclasses import dataclass, replace
from typing import Any

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.names import match
from ctp_engine.cohort.reading import read_cohort
from ctp_engine.cohort.schema import Schema, require_enough
from ctp_engine.cohort.screening import Verdict
from ctp_engine.cohort.settings import TableSettings
from ctp_engine.cohort.suggestion import suggest_roles
from ctp_engine.dynamics.layout import Layout
from ctp_engine.errors import InputError
from ctp_engine.learning.knowledge import Knowledge

from .upload import Upload

ROLES = {"features": "feature", "static": "static", "treatments": "treatment"}


@dataclass(frozen=True)
class Plan:
    upload: Upload
    settings: TableSettings  # with every role spelled out, so that `ctp fit --settings` does the same
    suggested: dict[str, Verdict]
    cohort: Cohort  # all the columns, if the chosen ones cannot be read
    schema: Schema | None
    obstacle: InputError | None

    @classmethod
    def of(cls, upload: Upload, feedback: bool) -> "Plan":
        survey = upload.survey()
        suggested = upload.latest("suggested", survey, lambda: suggest_roles(survey))
        settings = _with_roles(upload.settings, suggested)
        bare = replace(settings, knowledge={})  # so that adding a link does not read the table again
        cohort, schema, obstacle = survey, None, None
        try:
            cohort = chosen = upload.latest("cohort", bare, lambda: read_cohort(upload.table(), settings=bare))
            schema = known = upload.latest("schema", chosen, lambda: Schema.infer(chosen))
            upload.latest("enough", chosen, lambda: require_enough(chosen))
            if any(settings.knowledge.values()):
                layout = upload.latest("layout", chosen, lambda: Layout.fit(chosen, known))
                Knowledge.of(settings.knowledge).edges(layout, feedback)
        except InputError as error:
            obstacle = error
        return cls(upload, settings, suggested, cohort, schema, obstacle)

    @property
    def used(self) -> list[str]:
        return [name for role in ROLES for name in getattr(self.settings, role)]

    def change(self, **fields: Any) -> None:
        """Any change confirms the roles as they are shown."""
        self.upload.change(**{role: getattr(self.settings, role) for role in ROLES} | fields)


def _with_roles(settings: TableSettings, suggested: dict[str, Verdict]) -> TableSettings:
    """The roles that the settings give and, unless they list the features, the suggested one for each other column."""
    roles: dict[str, Any] = {
        role: tuple(match(name, suggested) or name for name in getattr(settings, role) or ()) for role in ROLES
    }
    if settings.features is None:
        open_ = [name for name in suggested if name not in roles["static"] + roles["treatments"]]
        for role, singular in ROLES.items():
            roles[role] += tuple(name for name in open_ if suggested[name].role == singular)
    columns = {match(name, suggested) or name: column for name, column in settings.columns.items()}
    return replace(settings, **roles, columns=columns)
