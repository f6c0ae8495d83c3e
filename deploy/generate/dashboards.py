"""Builds the dashboards of fleet.py and panels/ with Grafana's SDK."""

from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.common import DataSourceRef, StackingMode
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from deploy.generate import fleet
from deploy.generate.panels import Panel, checkpoints, compilation, inference, input, overview
from deploy.generate.queries import INFO, PROCESS, VARIABLES, chosen

_DATASOURCE = DataSourceRef(type_val="prometheus", uid="$datasource")
_SCHEMA_VERSION = 41  # that of the Grafana in compose.yaml; the SDK defaults to a later one
_GRAPHS = {
    "overview": ("Overview", overview.PANELS),
    "inference": ("Inference", inference.PANELS),
    "input": ("Input pipeline", input.PANELS),
    "compilation": ("Compilation", compilation.PANELS),
    "checkpoints": ("Checkpoints and serving", checkpoints.PANELS),
}


def as_json() -> dict[str, str]:
    built = {"fleet": _dashboard("fleet", "Fleet").time("now-6h", "now").refresh("1m")}
    for number, each in enumerate(fleet.TABLES, start=1):
        built["fleet"].with_panel(_table(each).id(number).span(24).height(12))
    for name, (title, panels) in _GRAPHS.items():
        built[name] = _dashboard(name, title).annotation(_findings())
        for number, panel in enumerate(panels, start=1):
            span = 24 if panel.wide else 8 if len(panels) > 8 else 12
            built[name].with_panel(_graph(panel).id(number).span(span).height(8))
    encoder = JSONEncoder(sort_keys=True, indent=2)
    finished = {name: each.build() for name, each in built.items()}
    for model in finished.values():
        model.schema_version = _SCHEMA_VERSION
    return {name: encoder.encode(model) + "\n" for name, model in finished.items()}


def _dashboard(name: str, title: str) -> dashboard.Dashboard:
    built = (
        dashboard.Dashboard(f"TensorFlow / {title}")
        .uid(f"tfmetrics-{name}")
        .tags(["tfmetrics"])
        .readonly()
        .refresh("30s")
        .time("now-30m", "now")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(
            dashboard.DashboardLink("TensorFlow")
            .type(models.DashboardLinkType.DASHBOARDS)
            .tags(["tfmetrics"])
            .include_vars(True)
            .keep_time(True)
        )
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
    )
    for label in VARIABLES:
        built.with_variable(_variable(label))
    return built


def _variable(label: str) -> dashboard.QueryVariable:
    earlier = list(VARIABLES)[: list(VARIABLES).index(label)]
    series = chosen(INFO, variables=" ".join(earlier)) if earlier else INFO
    return (
        dashboard.QueryVariable(label)
        .label(label.title())
        .datasource(_DATASOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .multi(True)
        .include_all(True)
        .all_value(VARIABLES[label])
        .current(models.VariableOption(text="All", value="$__all"))
    )


def _findings() -> dashboard.AnnotationQuery:
    return (
        dashboard.AnnotationQuery()
        .name("Findings")
        .datasource(_DATASOURCE)
        .enable(True)
        .icon_color("red")
        .expr(fleet.findings())
        .title_format("{{kind}} {{subject}}")
        .text_format("{{run}} {{instance}}")
        .tag_keys("severity")
    )


def _graph(panel: Panel) -> timeseries.Panel:
    built = (
        timeseries.Panel()
        .title(panel.title)
        .description(f"{panel.shows} Normal: {panel.normal}")
        .unit(panel.unit)
        .datasource(_DATASOURCE)
        .axis_soft_min(0)
        .legend(common.VizLegendOptions().show_legend(True))
    )
    if panel.stacked:
        built.stacking(common.StackingConfig().mode(StackingMode.NORMAL)).fill_opacity(40)
    for letter, (ending, query) in zip(ascii_uppercase, panel.queries.items(), strict=False):
        target = prometheus.Dataquery().expr(query).legend_format(panel.legend(ending))
        built.with_target(target.ref_id(letter).datasource(_DATASOURCE))
    return built


def _table(shown: fleet.Table) -> table.Panel:
    def value(key: str) -> str:
        """The name that Grafana gives a query's column."""
        return f"Value #{key}" if len(shown.columns) > 1 else "Value"

    # With any other unit, Grafana would show the label 4812345 as 4.81 Mil, also in its link.
    built = table.Panel().title(shown.title).description(shown.description).unit("string")
    identity = [label for label in PROCESS.split(", ") if label not in ("run", *shown.more_labels)]
    order, hidden = ["run", *shown.more_labels], ["Time"]
    for key, column in shown.columns.items():
        target = prometheus.Dataquery().expr(column.query).instant().format(PromQueryFormat.TABLE)
        built.with_target(target.ref_id(key).datasource(_DATASOURCE))
        order.append(column.label or value(key))
        hidden += [value(key)] if column.label else []
        built.override_by_name(order[-1], _column_style(column))
    for label in ("run", "instance"):
        built.override_by_name(label, [_link(shown.leads_to, label)])
    arrangement = {
        "excludeByName": dict.fromkeys(hidden, True),
        "indexByName": {name: index for index, name in enumerate(order + identity)},
    }
    steps = {
        "merge": {},
        "sortBy": {"sort": [{"field": value(shown.sorted_by), "desc": True}]},
        "organize": arrangement,
    }
    for name, options in steps.items():
        built.with_transformation(models.DataTransformerConfig(name, options=options))
    return built.datasource(_DATASOURCE)


def _column_style(column: fleet.Column) -> list[models.DynamicConfigValue]:
    style: dict[str, object] = {"displayName": column.title}
    if not column.label:
        style["unit"] = column.unit
    if column.meanings:
        meanings = {
            str(number): models.ValueMappingResult(text=text, color=colour)
            for number, (text, colour) in enumerate(column.meanings.items())
        }
        style["mappings"] = [models.ValueMap(meanings)]
        style["custom.cellOptions"] = {"type": "color-text"}
    return [models.DynamicConfigValue(*each) for each in style.items()]


def _link(name: str, label: str) -> models.DynamicConfigValue:
    names = ("job", "namespace", label)
    row = "".join(f"&var-{each}=${{__data.fields.{each}:percentencode}}" for each in names)
    url = f"/d/tfmetrics-{name}?${{__url_time_range}}&${{datasource:queryparam}}{row}"
    return models.DynamicConfigValue("links", [{"title": _GRAPHS[name][0], "url": url}])
